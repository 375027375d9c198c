// The words for sites and stacks that the log, the page and the commands share. None is escaped.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "report/model/sites.h"
#include "report/render/rows/table.h"

namespace tfmon::report::tables {

// About `most` frames, innermost first, with the source of the user's line. One with Python in it
// leads with that line, and is whole only if --limit asks for more.
std::vector<std::string> LinesOfStack(const View& view, std::span<const uint64_t> stack,
                                      size_t most);

// line, source and library.
void AddLine(Row& row, const SiteName& name);

// "balance (app.py:38) (393 MB) and load (app.py:9) (~16.4 MB)", for the sites that hold a tenth or
// more of the whole. Empty if none does.
std::string LargestSitesText(const View& view, int64_t Figures::* figure);

// On one line, so that it can be copied. It writes nothing for an empty command.
void WriteCommand(const std::string& command, Screen& screen, size_t indent);

// These sites, in columns.
DataTable SiteTable(const View& view, std::vector<const Site*> sites);

}  // namespace tfmon::report::tables
