// A report's tables, as the JSON that web/table.js draws.
#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

#include "report/render/tables/catalog.h"

namespace tfmon::report {

// Valid UTF-8 of a bounded width, with control and direction-changing characters made visible.
std::string PageText(std::string_view raw, size_t width = 300);

// One JSON array, which is safe inside a <script> element.
void WritePageTables(const Report& report, std::ostream& out,
                     const TableList& catalog = AllTables(),
                     const FrameResolver& resolve_frame = {});

}  // namespace tfmon::report
