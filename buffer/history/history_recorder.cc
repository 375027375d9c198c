#include "buffer/history/history_recorder.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace tfmon {
namespace {

constexpr uint64_t kReadingsInAWindow = 64;
constexpr uint64_t kIdleReadingsInAWindow = 8;
// Accounts and pending counts that are read for each cycle, on average.
constexpr uint64_t kWorkForACycle = 2048;
constexpr int64_t kLeastUnexcusedBytes = 64 << 10;
// A program that has yet to use TFLite grows for about this long as it starts up.
constexpr uint64_t kStartUpNanoseconds = 1'000'000'000;
constexpr uint32_t kMostSiteHistories = 1024;

bool CanLeak(AccountKind kind) {
  return kind == AccountKind::kHeap || kind == AccountKind::kAnonymousMapping ||
         kind == AccountKind::kFileMapping || kind == AccountKind::kThreadStacks;
}

uint32_t AliveOf(const Cycles& cycles) {
  return static_cast<uint32_t>(cycles.interpreters_created - cycles.interpreters_ended);
}

}  // namespace

void HistoryRecorder::Open(Storage& storage, const Clock& clock) {
  storage_ = &storage;
  clock_ = &clock;
  listed_accounts_ = 1;
  for (uint32_t kind = 0; kind < kAxisKindCount; ++kind)
    process_axes_[kind] = FindAxis(AxisIndexOf(kNoModel, static_cast<AxisKind>(kind)));
  AxisOf(kNoModel, AxisKind::kIdleTime)->first_ticks = clock.Ticks();
}

[[gnu::noinline]] Axis* HistoryRecorder::FindAxis(uint32_t index) {
  while (storage_->Count(Table::kAxes) <= index) {
    if (storage_->Append<Table::kAxes>({}) < 0) return nullptr;
  }
  return &storage_->At<Table::kAxes>(index);
}

const Cycles& HistoryRecorder::CyclesOf(ModelId model) const {
  return model == kNoModel ? storage_->header->cycles : storage_->model(model).cycles;
}

// A model's axes share the list that the first of them has.
void HistoryRecorder::ListNewAccounts() {
  for (const uint64_t count = storage_->Count(Table::kAccounts); listed_accounts_ < count;) {
    const AccountId id = listed_accounts_++;
    Account& account = storage_->account(id);
    if (IsSite(account.kind)) {
      account.next = std::exchange(storage_->account(account.parent).first_site, id);
    } else if (Axis* axis = AxisOf(account.model, AxisKind::kInvokes)) {
      account.next = std::exchange(axis->first_account, id);
      ++axis->account_count;
    }
  }
}

void HistoryRecorder::OnInvokeEnded(ModelId model, bool is_steady, bool is_paused) {
  Axis* axis = AxisOf(model, AxisKind::kInvokes);
  if (axis == nullptr) return;
  if (is_paused) {
    axis->was_paused = 1;
    return;
  }
  const uint64_t position = axis->cycles++;
  const Cycles& cycles = CyclesOf(model);
  const uint64_t stamp = cycles.interpreters_created + cycles.interpreters_ended;
  const bool was_paused = std::exchange(axis->was_paused, 0) != 0;
  const bool is_same = is_steady && stamp == axis->stamp;
  if (position < axis->next_reading && is_same && !was_paused) [[likely]]
    return;
  const uint64_t now = clock_->Ticks();
  if (was_paused) axis->first_ticks += now - axis->last_ticks;
  if (axis->readings == 0) axis->first_ticks = now;
  axis->last_ticks = now;
  axis->stamp = stamp;
  Read({.model = model,
        .kind = AxisKind::kInvokes,
        .axis = *axis,
        .position = position,
        .is_steady = is_same && !was_paused && axis->readings != 0,
        .excuses_small_changes = !is_same && model != kNoModel});
}

void HistoryRecorder::OnLoadOrUnload(ModelId model, bool is_load, bool is_paused) {
  Axis* axis = is_paused ? nullptr : AxisOf(model, AxisKind::kLoads);
  if (axis == nullptr) return;
  const uint32_t alive = AliveOf(CyclesOf(model));
  if (alive > axis->most_interpreters) axis->is_filling = 1;
  axis->most_interpreters = std::max(axis->most_interpreters, alive);
  const bool is_filling = axis->is_filling != 0 && alive != 0;
  if (is_load) {
    axis->last_ticks = clock_->Ticks();
    if (axis->cycles == 0) axis->first_ticks = axis->last_ticks;
    if (axis->cycles++ < axis->next_reading) return;
  } else {
    axis->is_filling = 0;
    // The last may end as the program frees all that it has kept.
    if (model == kNoModel || axis->readings == 0 || axis->position + 1 != axis->cycles) return;
  }
  Read({.model = model,
        .kind = AxisKind::kLoads,
        .axis = *axis,
        .position = axis->cycles - 1,
        .excuses_small_changes = is_filling && model != kNoModel});
}

void HistoryRecorder::OnChange() {
  const Header& header = *storage_->header;
  if (Load(header.is_paused) != 0) return;
  Axis& axis = *AxisOf(kNoModel, AxisKind::kIdleTime);
  const uint64_t now = clock_->Ticks();
  const uint64_t stamp =
      IdleStampOf(AxisOf(kNoModel, AxisKind::kInvokes)->cycles, header.cycles.interpreters_created);
  if (stamp != axis.stamp) {
    axis.readings = axis.position = 0;
    KeepOrder();
    axis.stamp = stamp;
    axis.first_ticks = now;
    axis.next_reading = 0;
  }
  // Another processor's counter can be a little behind.
  const uint64_t elapsed = now > axis.first_ticks ? (now - axis.first_ticks) >> kIdleTickShift : 0;
  if (elapsed <= axis.next_reading) return;
  axis.last_ticks = now;
  Read({.model = kNoModel, .kind = AxisKind::kIdleTime, .axis = axis, .position = elapsed - 1});
}

// Every window gets a reading. The gaps are uneven, so that they cannot beat with a period.
void HistoryRecorder::PlanNextReading(const Round& round, uint64_t pending_work) {
  const uint64_t window = uint64_t{1} << History::ShiftAt(round.position);
  const uint64_t accounts = AxisOf(round.model, AxisKind::kInvokes)->account_count;
  const uint64_t work = accounts + pending_work;
  const uint64_t readings =
      round.kind == AxisKind::kIdleTime ? kIdleReadingsInAWindow : kReadingsInAWindow;
  const uint64_t gap = std::max({uint64_t{1}, window / readings, work / kWorkForACycle});
  const uint64_t scatter = (round.axis.readings + 1) * 0x9E3779B97F4A7C15 >> 20;
  round.axis.next_reading =
      std::min(round.position + 1 + scatter % (2 * gap - 1), (round.position | (window - 1)) + 1);
}

[[gnu::noinline]] void HistoryRecorder::Read(const Round& round) {
  const uint64_t pending_work = pending.Refresh(*storage_);
  ReadAccounts(round);
  ReadSeries(round);
  Axis& axis = round.axis;
  if (round.is_steady) axis.steady_cycles += round.position - axis.position;
  PlanNextReading(round, pending_work);
  axis.position = round.position;
  Store(axis.readings, axis.readings + 1, __ATOMIC_RELEASE);
}

// The ops of most models allocate nothing once they have run, and there can be thousands.
void HistoryRecorder::ReadAccounts(const Round& round) {
  if (round.model != kNoModel && round.kind == AxisKind::kInvokes) {
    const Settled now{round.model, storage_->model(round.model).changes};
    Settled& before = settled_[round.model % settled_.size()];
    if (std::exchange(before, now) == now && round.axis.readings != 0) return;
  }
  ForEachAccountOf(round.model, [&](AccountId id, Account& account) {
    if (!CanLeak(account.kind)) return;
    Observe(round, account.tracks[static_cast<size_t>(round.kind)], Series::kAccount, id,
            ReadingOf(account, pending.Of(id)));
  });
}

void HistoryRecorder::ReadSeries(const Round& round) {
  const auto read = [&](Series series, int64_t level) {
    Observe(round, round.axis.series[static_cast<size_t>(series)], series, 0, {level});
  };
  read(Series::kReplaced, static_cast<int64_t>(Load(replaced_bytes_)));
  if (round.kind == AxisKind::kIdleTime) return;
  read(Series::kInterpreters, AliveOf(CyclesOf(round.model)));
  if (round.model == kNoModel) {
    read(Series::kTotal, storage_->header->totals.all.live_bytes + pending.bytes());
    read(Series::kDelegates, Load(delegates_));
  } else if (round.kind == AxisKind::kInvokes) {
    read(Series::kUsedInterpreters, Load(storage_->model(round.model).used_interpreters));
  }
}

bool HistoryRecorder::StartHistory(const Round& round, Track& track, Series series, AccountId id) {
  // Not a temporary: the thread's stack may be tiny.
  static constexpr History kEmpty{};
  const int64_t index = storage_->Append<Table::kHistories>(kEmpty);
  if (index < 0) return false;
  History& history = storage_->At<Table::kHistories>(index);
  history.axis = AxisIndexOf(round.model, round.kind);
  history.series = series;
  history.account = id;
  Restart(history, {track.level, track.blocks});
  Store(track.history, static_cast<uint32_t>(index) + 1, __ATOMIC_RELEASE);
  return true;
}

void HistoryRecorder::ObserveChange(const Round& round, Track& track, Series series, AccountId id,
                                    Reading reading) {
  const bool is_first = round.axis.readings == 0;
  const int64_t change = reading.bytes - track.level;
  if (track.history == 0 && !is_first) {
    const bool is_small = id != 0 && std::abs(change) < kLeastUnexcusedBytes;
    // Until it has a history, an op's level over loads is the highest one.
    if (is_small && change < 0 && round.kind == AxisKind::kLoads && round.model != kNoModel) return;
    if (!(is_small && round.excuses_small_changes) && !StartHistory(round, track, series, id))
      return;
  }
  if (track.history != 0) {
    History& history = storage_->At<Table::kHistories>(track.history - 1);
    if (is_first) Restart(history, reading);
    const uint64_t before = history.position;
    AddReading(history, round.axis.position, {history.latest_bytes, history.latest_blocks});
    AddReading(history, round.position, reading);
    if (round.is_steady) history.steady_growth += change;
    if (id != 0 && (before ^ round.position) >> history.shift != 0) FollowGrowth(round, history);
  }
  track.level = reading.bytes;
  track.blocks = reading.blocks;
}

// Once an account's floors have risen, its sites are read in each new window.
void HistoryRecorder::FollowGrowth(const Round& round, History& history) {
  const bool is_idle_time = round.kind == AxisKind::kIdleTime;
  const uint64_t age = round.axis.last_ticks - storage_->header->clock_start.ticks;
  const uint64_t start_up =
      is_idle_time && round.axis.stamp == 0 ? clock_->RoughTicks(kStartUpNanoseconds) : 0;
  if (age < start_up / 2) return;
  Account& account = storage_->account(history.account);
  if (HaveFloorsRisen(history, account.kind, is_idle_time)) {
    const bool has_rested =
        history.position > history.risen_at + history.risen_at / 4 && age / 2 > age_at_growth_;
    if (age >= start_up && (account.site.is_growing == 0 || has_rested)) {
      Store(account.site.is_growing, 1);
      Store(growth_counts_.growths, growth_counts_.growths + 1);
      age_at_growth_ = age;
    }
    ++growth_counts_.rises;
    history.risen_at = history.position;
  }
  if (history.risen_at != 0) ReadSites(round, history);
}

// The newest account comes first, so a head comes after all others of its site.
void HistoryRecorder::ReadSites(const Round& round, History& parent) {
  for (AccountId id = storage_->account(parent.account).first_site; id != 0;) {
    Account& part = storage_->account(id);
    SiteState& site = part.site.head == id ? part.site : storage_->account(part.site.head).site;
    const Reading reading = ReadingOf(part, pending.Of(id));
    site.sum_bytes += reading.bytes << WeightShiftOf(part.sampling);
    site.sum_blocks += reading.blocks << WeightShiftOf(part.sampling);
    if (part.site.head == id) {
      ObserveSite(round, parent, id,
                  {std::exchange(site.sum_bytes, 0), std::exchange(site.sum_blocks, 0)});
    }
    id = part.next;
  }
  parent.sites_read_at = round.position;
}

// Most sites hold still, or come and go. One gets a history when it has risen twice with no fall.
void HistoryRecorder::ObserveSite(const Round& round, const History& parent, AccountId id,
                                  Reading reading) {
  Account& head = storage_->account(id);
  Track& track = head.tracks[static_cast<size_t>(round.kind)];
  uint8_t& rises = head.site.rises[static_cast<size_t>(round.kind)];
  if (reading.bytes == track.level) return;
  rises = reading.bytes > track.level ? std::min(rises + 1, 2) : 0;
  const bool has_earlier_reading = parent.sites_read_at != 0;
  const bool is_new = track.history == 0 && rises == 2 && has_earlier_reading &&
                      site_histories_ < kMostSiteHistories &&
                      StartHistory(round, track, Series::kAccount, id);
  if (is_new) ++site_histories_;
  if (track.history != 0 && has_earlier_reading) {
    History& history = storage_->At<Table::kHistories>(track.history - 1);
    if (is_new || history.restarts != parent.restarts) {
      Restart(history, {track.level, track.blocks});
      history.sites_read_at = parent.sites_read_at;
      history.restarts = parent.restarts;
    }
    AddReading(history, round.position, reading);
  }
  track.level = reading.bytes;
  track.blocks = reading.blocks;
}

}  // namespace tfmon
