// One measure's figures and verdict, and its largest lines and owners.
#include <algorithm>
#include <map>
#include <vector>

#include "report/analysis/leaks/leaks.h"
#include "report/model/frames.h"
#include "report/model/names.h"
#include "report/render/views.h"
#include "report/strings/escape.h"
#include "report/strings/screen.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

constexpr size_t kRowsInText = 6;

struct Holder {
  std::string name;
  int64_t bytes_at_peak = 0;
  int64_t live_bytes = 0;
  int64_t allocations = 0;
};

// Largest first. Those with an empty name are left out.
template <class NameOfSource>
std::vector<Holder> HoldersOf(const Measure& measure, NameOfSource name_of) {
  std::map<std::string, Holder> by_name;
  for (const auto& [source, share] : measure.shares) {
    const std::string name = name_of(source);
    if (name.empty() || share.allocations == 0) continue;
    Holder& holder = by_name.try_emplace(name, Holder{name}).first->second;
    holder.bytes_at_peak += measure.BytesAtPeakOf(share);
    holder.live_bytes += share.live_bytes;
    holder.allocations += share.allocations;
  }
  std::vector<Holder> holders;
  holders.reserve(by_name.size());
  for (auto& [name, holder] : by_name) holders.push_back(std::move(holder));
  std::stable_sort(holders.begin(), holders.end(), [](const Holder& a, const Holder& b) {
    return std::max(a.bytes_at_peak, a.live_bytes) > std::max(b.bytes_at_peak, b.live_bytes);
  });
  return holders;
}

std::vector<Holder> OwnersOf(const Facts& names, const Measure& measure) {
  return HoldersOf(measure, [&](const Measure::Source& source) {
    const char* kind = source.allocator == Allocator::kArena     ? "the arenas of "
                       : source.allocator == Allocator::kDynamic ? "the tensors of "
                                                                 : "";
    return kind + DisplayName(names, names.owners[source.owner]);
  });
}

std::vector<Holder> LinesOf(const Facts& names, const Measure& measure) {
  return HoldersOf(measure, [&](const Measure::Source& source) {
    const std::optional<PythonLine> line = PythonLineOf(names.python_functions, source.line);
    return line ? line->Text() : "";
  });
}

void WriteHolders(const std::string& heading, const std::vector<Holder>& holders, Screen& screen) {
  if (holders.empty()) return;
  TextTable table{{{heading, Column::Kind::kText}, {"At the peak"}, {"Live"}, {"Allocations"}}};
  for (const Holder& holder : std::span(holders).first(std::min(holders.size(), kRowsInText))) {
    table.rows.push_back({holder.name, screen.Bytes(holder.bytes_at_peak),
                          screen.Bytes(holder.live_bytes), FormatCount(holder.allocations)});
  }
  const size_t shown = table.rows.size();
  screen.Gap();
  screen.Table(std::move(table));
  screen.More(shown, holders.size(), Lowered(heading));
}

std::string JsonOf(const std::vector<Holder>& holders) {
  std::vector<std::string> items;
  items.reserve(holders.size());
  for (const Holder& holder : holders) {
    items.push_back("{\"name\":" + ForJson(holder.name) +
                    ",\"bytes_at_peak\":" + std::to_string(holder.bytes_at_peak) +
                    ",\"live_bytes\":" + std::to_string(holder.live_bytes) +
                    ",\"allocations\":" + std::to_string(holder.allocations) + '}');
  }
  return '[' + Join(items, ",") + ']';
}

double SecondsOf(const Measure& measure) { return static_cast<double>(measure.nanoseconds) / 1e9; }

std::string SummaryOf(const Measure& measure) {
  return "Peak " + FormatBytes(measure.peak_bytes) + ", and " + FormatBytes(measure.live_bytes) +
         " still live, from " + FormatCountOf(measure.allocations, "allocation") + " and " +
         FormatCountOf(static_cast<int64_t>(measure.invokes), "invoke") + " in " +
         FormatSeconds(SecondsOf(measure)) + '.';
}

std::string LeaksOf(const Measure& measure) {
  const LeakVerdict verdict = LeakVerdictOf(measure);
  return "Leaks: " + std::string(NameOf(verdict.answer)) + "; " + verdict.reason + '.';
}

}  // namespace

std::string RenderMeasure(const Facts& names, const Measure& measure) {
  Screen screen({});
  screen.Paragraph(SummaryOf(measure));
  screen.Paragraph(LeaksOf(measure));
  WriteHolders("Line", LinesOf(names, measure), screen);
  WriteHolders("Owner", OwnersOf(names, measure), screen);
  return screen.Take();
}

std::string RenderMeasureAsJson(const Facts& names, const Measure& measure) {
  std::vector<std::string> highs;
  for (const Window& window : TimeSeriesOf(measure.over_time, 1).windows)
    highs.push_back(std::to_string(Rounded(window.high)));
  return "{\"summary\":[" + ForJson(SummaryOf(measure)) + ',' + ForJson(LeaksOf(measure)) +
         "],\"seconds\":" + FormatDecimal(SecondsOf(measure), 6) + ",\"highs\":[" +
         Join(highs, ",") + "],\"lines\":" + JsonOf(LinesOf(names, measure)) +
         ",\"owners\":" + JsonOf(OwnersOf(names, measure)) + '}';
}

}  // namespace tfmon::report
