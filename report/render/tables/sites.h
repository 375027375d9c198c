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

// A size of the site's, with "~" before an estimate.
std::string BytesText(const Site& site, int64_t bytes, const Style& style);
// "90% untouched", "mapped", or nothing.
std::string RemarkOn(const Report& report, const Site& site);

// On one line, so that it can be copied. It writes nothing for an empty command.
void WriteCommand(const std::string& command, Screen& screen, size_t indent);

// These sites, in columns.
DataTable SiteTable(const View& view, std::vector<const Site*> sites);

}  // namespace tfmon::report::tables
