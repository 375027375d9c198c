#include "report/analysis/leaks/floors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tfmon::report::leaks {

Floor FloorOf(const Windows& windows, Stretch stretch) {
  size_t lowest = stretch.first;
  for (size_t index = stretch.first; index <= stretch.last; ++index) {
    if (windows[index].low < windows[lowest].low) lowest = index;
  }
  return {static_cast<double>(lowest), windows[lowest].low};
}

Floors FloorsOf(const Windows& windows, Stretch stretch, size_t scale) {
  Floors floors;
  const size_t count = (stretch.length() + 1) / scale;
  for (size_t left = count; left > 0; --left) {
    const size_t first = stretch.last + 1 - left * scale;
    floors.push_back(FloorOf(windows, {first, first + scale - 1}));
  }
  return floors;
}

double SwingOf(const Windows& windows, Stretch stretch) {
  std::vector<double> later_floors(windows.size() + 1, HUGE_VAL);
  for (size_t index = stretch.last + 1; index-- > stretch.first;) {
    later_floors[index] = std::min(later_floors[index + 1], windows[index].low);
  }
  double swing = 0;
  double earlier_floor = HUGE_VAL;
  for (size_t index = stretch.first; index < stretch.last; ++index) {
    earlier_floor = std::min(earlier_floor, windows[index].low);
    swing = std::max(swing, windows[index].high - std::max(earlier_floor, later_floors[index + 1]));
  }
  return swing;
}

Windows WithoutJumps(Windows windows, bool and_rises) {
  constexpr size_t kMostJumps = 2;
  constexpr double kDwarfs = 8;
  if (windows.size() < kMostJumps + 3) return windows;
  const auto change_at = [&](size_t index) { return windows[index].low - windows[index - 1].low; };
  std::vector<size_t> places(windows.size() - 1);
  std::iota(places.begin(), places.end(), 1);
  std::sort(places.begin(), places.end(),
            [&](size_t a, size_t b) { return change_at(a) < change_at(b); });
  const double usual = change_at(places[places.size() / 2]);
  std::sort(places.begin(), places.end(),
            [&](size_t a, size_t b) { return std::abs(change_at(a)) > std::abs(change_at(b)); });
  size_t jumps = kMostJumps;
  while (jumps > 0 &&
         std::abs(change_at(places[jumps - 1])) <= kDwarfs * std::abs(change_at(places[jumps]))) {
    --jumps;
  }
  places.erase(places.begin() + static_cast<ptrdiff_t>(jumps), places.end());
  std::sort(places.begin(), places.end());
  for (const size_t place : places) {
    const double change = change_at(place);
    const double grown = windows[place - 1].low - FloorOf(windows, {0, place - 1}).bytes;
    if (change > 0 ? !and_rises : -change < 1.25 * grown) continue;
    // A level falls inside a window, and rises before the first one that shows it.
    Window& split = windows[change > 0 ? place - 1 : place];
    split.high = split.low;
    for (size_t index = place; index < windows.size(); ++index) {
      windows[index].low += usual - change;
      windows[index].high += usual - change;
    }
  }
  return windows;
}

}  // namespace tfmon::report::leaks
