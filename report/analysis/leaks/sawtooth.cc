#include "report/analysis/leaks/sawtooth.h"

#include <algorithm>
#include <cmath>

namespace tfmon::report::leaks {

std::optional<Sawtooth> FindSawtooth(const Windows& windows) {
  constexpr size_t kMostTeeth = 8;
  const size_t last = windows.size() - 1;
  const double swing = SwingOf(windows, {0, last});
  Floors troughs;
  for (size_t index = 1; index <= last && swing > 0; ++index) {
    if (windows[index - 1].low - windows[index].low >= 0.6 * swing)
      troughs.push_back({static_cast<double>(index), windows[index].low});
  }
  if (troughs.size() < 2 || troughs.size() > kMostTeeth) return std::nullopt;
  const Floor first = troughs.front();
  const Floor latest = troughs.back();
  const auto span = static_cast<double>(last);
  const double period = (latest.at - first.at) / static_cast<double>(troughs.size() - 1);
  const Line line{Shape::kSteady, first, latest,
                  (latest.bytes - first.bytes) / (latest.at - first.at)};
  const double expected = latest.bytes + std::max(0.0, line.rate) * period;
  if (latest.at < span / 2 || latest.at - first.at < span / 4 || span - latest.at > 1.25 * period ||
      windows[last].high > expected + 1.25 * swing) {
    return std::nullopt;
  }
  const auto is_on_line = [&](const Floor& trough) {
    return std::abs(trough.bytes - first.bytes - line.rate * (trough.at - first.at)) <=
           line.bytes() / 40;
  };
  return Sawtooth{line,
                  troughs.size() >= 4 && std::all_of(troughs.begin(), troughs.end(), is_on_line)};
}

}  // namespace tfmon::report::leaks
