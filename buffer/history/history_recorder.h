// Reads the accounts' levels into their histories. A reading includes every thread's pending
// counts, so it is exact, and it costs the accounts nothing in between. Each of the first 8,192
// invokes is read, and then about 64 in each window, unless there are thousands of accounts or many
// busy threads.
#pragma once

#include <array>
#include <cstdint>

#include "buffer/file/storage.h"
#include "buffer/history/clock.h"
#include "buffer/history/pending_levels.h"
#include "buffer/history/rising_floors.h"
#include "buffer/history/windows.h"

namespace tfmon {

// The ledger must be locked, unless it says otherwise.
class HistoryRecorder {
 public:
  void Open(Storage& storage, const Clock& clock);

  // Each after the cycle has been counted and the thread has published. kNoModel is the process.
  void OnInvokeEnded(ModelId model, bool is_steady, bool is_paused);
  void OnLoadOrUnload(ModelId model, bool is_load, bool is_paused);
  // After a change of the accounts that may be outside any invoke.
  void OnChange();

  // These four need no lock.
  void AddReplaced(uint64_t bytes) {
    __atomic_fetch_add(&replaced_bytes_, bytes, __ATOMIC_RELAXED);
  }
  void SetDelegates(uint32_t count) { Store(delegates_, count); }
  // Only with the ledger locked.
  const GrowthCounts& growth_counts() const { return growth_counts_; }
  bool HasSeenGrowth() const { return Load(growth_counts_.growths) != 0; }

  // All but sites.
  template <class Visit>
  void ForEachAccountOf(ModelId model, Visit visit) {
    const Axis* axis = AxisOf(model, AxisKind::kInvokes);
    if (axis == nullptr) return;
    ListNewAccounts();
    for (AccountId id = axis->first_account; id != 0; id = storage_->account(id).next) {
      visit(id, storage_->account(id));
    }
  }

  PendingLevels pending;

 private:
  // One reading of an axis.
  struct Round {
    ModelId model;
    AxisKind kind;
    Axis& axis;
    uint64_t position;
    bool is_steady = false;  // Nothing was loaded, unloaded or warming up since the one before.
    // The model's ops hold more for each interpreter, which is no reason for thousands of
    // histories.
    bool excuses_small_changes = false;
  };

  // A model's accounts at its latest invoke that was read.
  struct Settled {
    ModelId model = 0;
    uint32_t changes = 0;

    bool operator==(const Settled&) const = default;
  };

  // These two give null if the table is full.
  Axis* AxisOf(ModelId model, AxisKind kind) {
    return model == kNoModel ? process_axes_[static_cast<size_t>(kind)]
                             : FindAxis(AxisIndexOf(model, kind));
  }
  Axis* FindAxis(uint32_t index);
  const Cycles& CyclesOf(ModelId model) const;
  void ListNewAccounts();
  void PlanNextReading(const Round& round, uint64_t pending_work);
  void Read(const Round& round);
  void ReadAccounts(const Round& round);
  void ReadSeries(const Round& round);
  void Observe(const Round& round, Track& track, Series series, AccountId id, Reading reading) {
    if (reading.bytes != track.level || round.axis.readings == 0)
      ObserveChange(round, track, series, id, reading);
  }
  void ObserveChange(const Round& round, Track& track, Series series, AccountId id,
                     Reading reading);
  bool StartHistory(const Round& round, Track& track, Series series, AccountId id);
  void FollowGrowth(const Round& round, History& history);
  void ReadSites(const Round& round, History& parent);
  void ObserveSite(const Round& round, const History& parent, AccountId id, Reading reading);

  Storage* storage_ = nullptr;
  const Clock* clock_ = nullptr;
  std::array<Axis*, kAxisKindCount> process_axes_{};
  AccountId listed_accounts_ = 0;
  uint32_t delegates_ = 0;
  GrowthCounts growth_counts_;
  uint32_t site_histories_ = 0;
  uint64_t age_at_growth_ = 0;         // In ticks.
  std::array<Settled, 16> settled_{};  // By model, folded.
  alignas(8) uint64_t replaced_bytes_ = 0;
};

}  // namespace tfmon
