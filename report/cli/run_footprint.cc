// A page counts once. So a fork adds only what is its own, and what it has inherited counts once
// for its family: the program that was started, and all its forks. Shared memory that several
// processes have mapped counts once for the run.
#include "report/cli/run_footprint.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace tfmon::cli {
namespace {

using report::ClampedSize;
using report::Report;

// One process's part in the sum.
struct Share {
  int64_t own = 0;
  int64_t of_family = 0;
  int64_t of_run = 0;
};

struct ShareChange {
  double time = 0;
  size_t process = 0;
  Share share;
};

Share ShareOf(const Report& report, int64_t bytes, int64_t own) {
  const int64_t shared = std::max<int64_t>(bytes - own, 0);
  const int64_t of_run = std::min(shared, report.footprint.common_bytes);
  // All that the family's first process has is what its forks may have inherited.
  if (report.forked_from == 0) return {0, bytes - of_run, of_run};
  return {own, report.IsWatched() ? 0 : shared - of_run, of_run};
}

void AddChanges(const Life& life, size_t process, std::vector<ShareChange>& changes) {
  const Report& report = *life.report;
  const report::Footprint& footprint = report.footprint;
  const report::TimeSeries& series = footprint.over_time;
  const auto add = [&](double time, double bytes, double own) {
    changes.push_back(
        {std::min(time, life.death), process,
         ShareOf(report, ClampedSize(report::Rounded(bytes)), ClampedSize(report::Rounded(own)))});
  };
  const auto highest = static_cast<double>(footprint.bytes.value_or(0));
  const auto highest_own = static_cast<double>(OwnBytesOf(report).value_or(0));
  if (series.windows.empty()) add(life.birth, highest, highest_own);
  for (size_t window = 0; window < series.windows.size(); ++window) {
    const double since_birth = static_cast<double>(window) * series.window_span;
    add(life.birth + since_birth, series.windows[window].high,
        footprint.own_over_time.At(since_birth).high);
  }
  if (!series.windows.empty()) {
    // A peak that the series lacks came after its last reading.
    const bool has_later_peak = highest > series.Highest();
    add(life.birth + series.span, has_later_peak ? highest : series.latest,
        has_later_peak ? highest_own : footprint.own_over_time.latest);
  }
  add(life.death, 0, 0);
}

// The largest of several figures that change.
class Largest {
 public:
  // Returns by how much the largest has changed.
  int64_t Replace(int64_t before, int64_t after) {
    const int64_t largest = Get();
    if (before != 0) figures_.erase(figures_.find(before));
    if (after != 0) figures_.insert(after);
    return Get() - largest;
  }

 private:
  int64_t Get() const { return figures_.empty() ? 0 : *figures_.rbegin(); }

  std::multiset<int64_t> figures_;
};

}  // namespace

std::optional<int64_t> OwnBytesOf(const Report& report) {
  const report::Footprint& footprint = report.footprint;
  if (!footprint.bytes) return std::nullopt;
  if (footprint.over_time.windows.empty())
    return ClampedSize(*footprint.bytes - ClampedSize(report.ancestry.inherited_bytes) -
                       footprint.common_bytes);
  const double unseen =
      std::max(static_cast<double>(*footprint.bytes) - footprint.over_time.Highest(), 0.0);
  return ClampedSize(report::Rounded(footprint.own_over_time.Highest() + unseen));
}

RunFootprint FootprintOfRun(std::span<const Life> lives) {
  std::vector<ShareChange> changes;
  for (size_t process = 0; process < lives.size(); ++process)
    AddChanges(lives[process], process, changes);
  std::ranges::stable_sort(changes, {}, &ShareChange::time);

  std::vector<Share> shares(lives.size());
  // A fork keeps the start of the program that it descends from.
  std::map<uint64_t, Largest> families;
  Largest common;
  RunFootprint fullest;
  int64_t bytes = 0;
  for (const auto& [time, process, share] : changes) {
    const Share before = std::exchange(shares[process], share);
    bytes += share.own - before.own + common.Replace(before.of_run, share.of_run) +
             families[lives[process].report->started_unix_nanoseconds].Replace(before.of_family,
                                                                               share.of_family);
    if (bytes > fullest.bytes) fullest = {bytes, time};
  }
  return fullest;
}

}  // namespace tfmon::cli
