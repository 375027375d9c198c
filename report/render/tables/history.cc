#include "report/render/tables/history.h"

#include <algorithm>
#include <string_view>

#include "report/analysis/leaks/floors.h"
#include "report/analysis/leaks/wording.h"
#include "report/model/names.h"
#include "report/strings/units.h"

namespace tfmon::report::tables {

std::string VerdictText(const LeakVerdict& verdict) {
  const std::string text = "Leaks: " + std::string(NameOf(verdict.answer));
  return verdict.answer == Leaks::kFound ? text + '.' : text + "; " + verdict.reason + '.';
}

std::string RateText(const Fit& fit, const Style& style) {
  if (fit.to <= fit.from) return "";
  return "fitted " + style.Amount(fit.rate) + " per " + std::string(NameOf(fit.axis));
}

std::string HistoryText(const Fit& fit, const Style& style) {
  constexpr size_t kMostMarks = 24;
  constexpr std::string_view kHeights = "_.:-=+*#";
  const std::vector<Window>& windows = fit.course.windows;
  if (windows.empty()) return "";
  const size_t marks = std::min(kMostMarks, windows.size());
  std::vector<double> floors;
  floors.reserve(marks);
  for (size_t mark = 0; mark < marks; ++mark) {
    floors.push_back(leaks::FloorOf(windows, {mark * windows.size() / marks,
                                              (mark + 1) * windows.size() / marks - 1})
                         .bytes);
  }
  const auto [lowest, highest] = std::minmax_element(floors.begin(), floors.end());
  // A level that barely moves must not look like a mountain.
  const double range = std::max({*highest - *lowest, fit.to > fit.from ? 0 : *highest / 10, 1.0});
  std::string text = "Floor: " + style.Bytes(Rounded(windows.front().low)) + ' ';
  for (const double floor : floors) {
    text += kHeights[std::min(kHeights.size() - 1,
                              static_cast<size_t>((floor - *lowest) / range * kHeights.size()))];
  }
  text += ' ' + style.Bytes(Rounded(windows.back().low)) + ", over " +
          leaks::SpanText(fit.axis, fit.course.span);
  const std::string rate = RateText(fit, style);
  return rate.empty() ? text : text + "; " + rate;
}

std::optional<Row> HistoryRow(const std::optional<Fit>& fit) {
  if (!fit) return std::nullopt;
  const int decimals = fit->axis == AxisKind::kIdleTime ? 6 : 0;
  Row row;
  row.Text("unit", NameOf(fit->axis));
  row.Decimal("span", fit->course.span, decimals);
  row.Decimal("window_span", fit->course.window_span, decimals);
  row.List("low_bytes", std::vector<int>());
  row.List("high_bytes", std::vector<int>());
  for (const Window& window : fit->course.windows) {
    row["low_bytes"].items.push_back({.kind = Cell::Kind::kBytes, .number = Rounded(window.low)});
    row["high_bytes"].items.push_back({.kind = Cell::Kind::kBytes, .number = Rounded(window.high)});
  }
  Row line;
  line.Decimal("from", fit->from, decimals);
  line.Decimal("to", fit->to, decimals);
  line.Bytes("from_bytes", Rounded(fit->from_bytes));
  if (fit->rate < 1) {
    line.Amount("bytes_per_unit", fit->rate);
  } else {
    line.Decimal("bytes_per_unit", fit->rate, 3);
  }
  row.Object("fit", fit->to > fit->from ? std::optional(line) : std::nullopt);
  return row;
}

}  // namespace tfmon::report::tables
