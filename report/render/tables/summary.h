// The parts of the summary that the page shows too.
#pragma once

#include "report/render/rows/table.h"

namespace tfmon::report::tables {

// The footprint and the working set, as sentences. Empty if they are unknown.
std::string NeedsText(const Report& report, const Style& style);
// Each is empty if there is nothing worth saying.
std::string RssText(const Report& report, const Style& style);
std::string BeyondRssText(const Report& report, const Style& style);
std::string OutOfMemoryText(const Report& report, const Style& style);

Row BeyondRssRow(const Report& report);

}  // namespace tfmon::report::tables

namespace tfmon::report::tables::summary {

struct Notice {
  Tone tone = Tone::kPlain;
  std::string text;  // Not escaped.
};

inline constexpr std::string_view kPartial =
    "Partial report: the capture is damaged or incomplete.";

// A fork, a kill, the threads that were in ops, and refused requests.
std::vector<Notice> NoticesOf(const View& view);

}  // namespace tfmon::report::tables::summary
