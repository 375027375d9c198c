// Reads the histories into time series, with each growing account's sites and the process's limits.
#include <chrono>
#include <map>
#include <memory>

#include "buffer/history/windows.h"
#include "report/read/parts.h"

namespace tfmon::report {
namespace {

constexpr uint32_t kIdleAxis = AxisIndexOf(kNoModel, AxisKind::kIdleTime);
constexpr uint64_t kLastPosition = uint64_t{1} << 60;

class HistoryReader {
 public:
  HistoryReader(Snapshot& snapshot, const GrowingSites& sites, Facts& facts)
      : snapshot_(snapshot),
        facts_(facts),
        scale_(snapshot.header),
        axes_(snapshot.Items<Table::kAxes>()),
        sites_(sites) {
    axes_.resize(std::min<size_t>(
        axes_.size(), AxisIndexOf(static_cast<ModelId>(facts.models.size()), AxisKind::kInvokes)));
  }

  void Read() {
    for (uint32_t index = 0; index < axes_.size(); ++index) ReadAxis(index);
    if (axes_.size() <= kIdleAxis) return;
    PlaceEndOfIdleTime();
    for (uint64_t index = 0; index < snapshot_.Available(Table::kHistories); ++index)
      ReadHistory(index, *CopyHistory(snapshot_, Table::kHistories, index));
  }

 private:
  void ReadAxis(uint32_t index) {
    const Axis& axis = axes_[index];
    const bool is_process = index < kAxisKindCount;
    AxisSeries& read = facts_.axes.emplace_back(AxisSeries{
        .model = is_process ? -1 : static_cast<int>((index - kAxisKindCount) / 2),
        .kind = static_cast<AxisKind>(is_process ? index : (index - kAxisKindCount) % 2),
        .cycles = static_cast<double>(axis.cycles),
        .steady_cycles = static_cast<double>(axis.steady_cycles),
        .seconds =
            std::max(0.0, scale_.Seconds(axis.last_ticks) - scale_.Seconds(axis.first_ticks)),
        .last_seconds = scale_.Seconds(axis.last_ticks)});
    facts_.seconds = std::max(facts_.seconds, read.last_seconds);
    for (size_t series = 0; series < kSeriesCount; ++series) {
      read.series[series].latest = static_cast<double>(axis.series[series].level);
    }
  }

  // A process that changes nothing takes no readings, and that time counts as level.
  void PlaceEndOfIdleTime() {
    Axis& idle = axes_[kIdleAxis];
    if (idle.stamp != IdleStampOf(axes_[0].cycles, facts_.cycles.interpreters_created))
      idle.readings = 0;
    double seconds = facts_.seconds;
    if (facts_.ended == Ending::kRunning) {
      const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
      seconds = now.count() - static_cast<double>(facts_.started_unix_nanoseconds) / 1e9;
    }
    const double rest = facts_.is_paused ? 0 : seconds - facts_.axes[kIdleAxis].last_seconds;
    idle_rest_ = std::max<int64_t>(0, Rounded(rest / scale_.SecondsInAPosition()));
  }

  // Null for a history that the writer had not finished starting.
  const Track* TrackOf(uint64_t index, const History& history) const {
    if (history.axis >= axes_.size() || history.series > Series::kAccount ||
        history.account >= snapshot_.accounts.size()) {
      return nullptr;
    }
    const auto kind = static_cast<size_t>(facts_.axes[history.axis].kind);
    const Track& track = history.series == Series::kAccount
                             ? snapshot_.accounts[history.account].tracks[kind]
                             : axes_[history.axis].series[static_cast<size_t>(history.series)];
    return track.history == index + 1 ? &track : nullptr;
  }

  void ReadHistory(uint64_t index, History& history) {
    if (TrackOf(index, history) == nullptr || axes_[history.axis].readings == 0) return;
    const Axis& axis = axes_[history.axis];
    if (!IsSound(history, axis.position)) {
      snapshot_.is_damaged = true;
      return;
    }
    const Reading latest{history.latest_bytes, history.latest_blocks};
    AddReading(history, std::max(history.position, axis.position), latest);
    const Account& account = snapshot_.accounts[history.account];
    const bool is_site = history.series == Series::kAccount && IsSite(account.kind);
    const Reading final =
        history.series == Series::kAccount && !is_site ? ReadingOf(account, {}) : latest;
    if (history.axis == kIdleAxis && !facts_.is_paused)
      AddReading(history, history.position + idle_rest_, final);
    TimeSeries series =
        TimeSeriesOf(history, history.axis == kIdleAxis ? scale_.SecondsInAPosition() : 1);
    series.latest = static_cast<double>(latest.bytes);
    AxisSeries& read = facts_.axes[history.axis];
    if (history.series != Series::kAccount) {
      read.series[static_cast<size_t>(history.series)] = std::move(series);
      return;
    }
    if (is_site) return AddSite(history, std::move(series));
    parents_[{history.axis, history.account}] = {read.accounts.size(), history.restarts};
    read.accounts.push_back({.account = history.account,
                             .owner = account.owner,
                             .kind = account.kind,
                             .series = std::move(series),
                             .final_bytes = static_cast<double>(final.bytes),
                             .steady_bytes = static_cast<double>(account.counters.steady_bytes),
                             .stack_bytes = static_cast<double>(account.largest_block)});
    if (const auto site = sites_.find(history.account); site != sites_.end())
      read.accounts.back().sites.push_back(site->second);
  }

  // A site's history begins after its parent's.
  void AddSite(const History& history, TimeSeries series) {
    const auto known = sites_.find(history.account);
    const auto parent = parents_.find({history.axis, snapshot_.accounts[history.account].parent});
    if (known == sites_.end() || parent == parents_.end() ||
        parent->second.second != history.restarts)
      return;
    GrowingSite site = known->second;
    if (!site.index) return;
    site.known_from = static_cast<double>(history.sites_read_at) *
                      (history.axis == kIdleAxis ? scale_.SecondsInAPosition() : 1);
    const double first = series.windows[0].low;
    site.share_left = (static_cast<double>(facts_.sites[*site.index].figures.live_bytes) - first) /
                      std::max(series.Highest() - first, 1.0);
    site.series = std::move(series);
    facts_.axes[history.axis].accounts[parent->second.first].sites.push_back(std::move(site));
  }

  Snapshot& snapshot_;
  Facts& facts_;
  TimeScale scale_;
  std::vector<Axis> axes_;
  const GrowingSites& sites_;
  // By axis and account: its place in the axis, and its history's restarts.
  std::map<std::pair<uint32_t, AccountId>, std::pair<size_t, uint32_t>> parents_;
  uint64_t idle_rest_ = 0;  // Positions since the last reading.
};

}  // namespace

// A running writer may merge the windows meanwhile.
std::unique_ptr<History> CopyHistory(const Snapshot& snapshot, Table table, uint64_t index) {
  const Chunks& items = snapshot.source()[table];
  const auto& stored = *reinterpret_cast<const History*>(items.PlaceOf(index));
  auto history = std::make_unique<History>();
  for (int attempt = 0; attempt < 3; ++attempt) {
    new (history.get()) History(items.Read<History>(index));
    if (Load(stored.shift, __ATOMIC_ACQUIRE) == history->shift) break;
  }
  return history;
}

bool IsSound(const History& history, uint64_t position) {
  return std::max(history.position, position) <= kLastPosition &&
         history.shift <= History::ShiftAt(kLastPosition) &&
         history.shift >= History::ShiftAt(history.position);
}

void ReadHistories(Snapshot& snapshot, const GrowingSites& sites, Facts& facts) {
  HistoryReader(snapshot, sites, facts).Read();
  facts.pointer_bytes = snapshot.FactOf(FactKey::kPointerBytes) == 4 ? 4 : 8;
  for (uint32_t limit = 0; limit < kMemoryLimitCount; ++limit) {
    const auto bytes = snapshot.FactOf(FactKey::kLimitBytes, limit);
    const auto unused = snapshot.FactOf(FactKey::kRoomBytes, limit);
    if (bytes && unused) facts.rooms.push_back({static_cast<MemoryLimit>(limit), *bytes, *unused});
  }
}

}  // namespace tfmon::report
