// The capture's header: what is known of the process as a whole, and the totals.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "buffer/format/breakdown.h"
#include "buffer/format/event.h"
#include "buffer/format/pending_counts.h"
#include "buffer/format/records.h"

namespace tfmon {

struct Level {
  int64_t live_bytes;
  int64_t peak_bytes;
};

struct Totals {
  Level all;
  std::array<Level, kAllocatorCount> by_allocator;
  uint64_t peak_stamp;  // Counts the new peaks of `all`.
  uint64_t invokes_at_peak;
  OwnerId owner_at_peak;
  // While a slot's counts are in the totals but not yet all in the accounts: its index plus one,
  // and whether they made the latest peak.
  uint16_t publishing_slot;
  uint16_t is_publishing_peak;
};

// Old values, saved before a change of the accounts. A reader restores them if `version` is odd.
struct Journal {
  static constexpr size_t kMaxAccounts = 8;
  static constexpr uint32_t kNoSlot = 0xFFFFFFFF;

  uint64_t version;
  uint32_t slot;
  uint32_t account_count;
  Totals totals;
  PendingCounts entry;  // This and `undecided` are the slot's, unless that is kNoSlot.
  uint32_t entry_place;
  std::array<uint32_t, 11> unused;
  UndecidedBlock undecided;
  std::array<AccountId, kMaxAccounts> accounts;
  std::array<Counters, kMaxAccounts> counters;
};

enum class Route : uint32_t { kNone, kHooks, kKernels };

// Why a result is less than whole. Add at the end; there is room for 64.
enum class Limitation : uint32_t {
  kAttachOff,
  kHooksOnly,
  kRuntimeWithoutRtti,  // Only in older captures.
  kUnknownLayout,
  kPatchRefused,
  kMallocUnseen,
  kNewUnseen,
  kRuntimeInProgram,
  kLateAttachment,
  kWasPaused,
  kBlockMapFull,
  kTablesFull,
  kTooManyKernels,
  kFileIncomplete,
  kMappingsFull,
  kOpaqueKernels,
  kDeepBinding,
  kMallocWrapped,
  kPagesUnknown,
  // Each of these comes with kUnknownLayout, and names the check that failed.
  kContextNotFound,
  kTensorsNotFound,
  kNodesNotFound,
  kInputsNotFound,
  kPlanNotFound,
  kSubgraphsNotFound,
  kSubgraphUnlisted,
  kTooManyRuntimes,
  kDelegateUnwrapped,  // Only in older captures.
  kControlFlowIntegrity,
  kHooksLinked,
  kOpsYield,
  kProcUnreadable,
  kManyModels,
  kCopiesRefused,
  kObjectsUnseen,
  kLaterDelegate,
  kForkedAmongThreads,
  kZeroPagesUnknown,
  kOwnDelete,
  kWatchedFromOutside,  // It comes with kMallocUnseen.
  // Only `tfmon inspect` notes these six.
  kSnapshot,  // It comes with kMallocUnseen.
  kFromCore,
  kHeapUnknown,
  kHeapChanged,
  kInterpretersUnread,
  kFilesMissing,
  kFromDump,  // It comes with kSnapshot. The capture has only arenas of TFLite Micro.
  kCount,     // Not a limitation: new ones go above, and their texts in report/analysis/analyze.cc.
};
inline constexpr size_t kLimitationCount = static_cast<size_t>(Limitation::kCount);
static_assert(kLimitationCount < 64, "Process::limitations is full: append another field");

// In Process::limitations.
constexpr uint64_t BitOf(Limitation limitation) {
  return uint64_t{1} << static_cast<uint32_t>(limitation);
}

// With any of these, some blocks are in no figure.
inline constexpr uint64_t kUncountedBlocks =
    BitOf(Limitation::kWasPaused) | BitOf(Limitation::kMallocUnseen) |
    BitOf(Limitation::kBlockMapFull) | BitOf(Limitation::kNewUnseen) |
    BitOf(Limitation::kDeepBinding);

struct Refusal {
  uint64_t count;
  uint64_t bytes;  // Of the latest.
  uint32_t thread;
  OwnerId owner;
};

struct ClockPoint {
  uint64_t ticks;
  uint64_t nanoseconds;
};

// Add at the end.
enum class Exit : uint8_t {
  kNormal,
  kImmediate,  // _exit or quick_exit, which run no clean-up.
  kExec,
};

// The first 64 bytes seldom change: the hot path reads `is_paused`.
struct Process {
  uint32_t pid;
  uint32_t forked_from;  // The counts include that process's, up to the fork.
  uint32_t has_exited;
  uint32_t is_paused;  // The process-wide switch. See SetProcessPaused.
  uint64_t started_unix_nanoseconds;
  uint64_t limitations;
  Route route;
  uint32_t runtimes_found;
  WhenFull when_full;
  BlobId program;
  BlobId command_line;
  BlobId host_allocator;
  BlobId runtime_path;
  uint16_t may_have_spares;  // Set by a descendant that has made a spare file.
  uint16_t unused;
  ClockPoint clock_start;
  std::array<ClockPoint, 2> clock_latest;  // Written in turns; clock_turn names the whole one.
  uint64_t clock_turn;
  uint64_t event_min_bytes;
  int64_t stack_min_bytes;  // kUnknown: no stacks.
  uint64_t events_dropped;
  int64_t peak_uncertainty_bytes;
  Refusal refusal;
  Cycles cycles;
  Totals totals;
  Journal journal;

  // Its end. `tfmon run` adds what only a parent sees.
  OptionalInt exit;  // An Exit.
  OptionalInt exit_status;
  OptionalInt exit_signal;
  OptionalInt was_out_of_memory;

  OptionalInt highest_rss_bytes;  // The kernel's own figure, at its end.
  OptionalInt highest_seen_rss_bytes;
  OptionalInt highest_seen_anonymous_bytes;
  OptionalInt highest_shared_file_bytes;  // In files of /dev/shm that are new, and that it mapped.
  OptionalInt shared_file_bytes;

  // Its memory cgroup, when that held the most.
  OptionalInt cgroup_folder;  // A blob.
  OptionalInt cgroup_limit_bytes;
  OptionalInt cgroup_bytes;
  OptionalInt cgroup_cache_bytes;
  OptionalInt first_cgroup_cache_bytes;

  // Its run: see buffer/file/run.h. In format 3 the id is the root's start, in ticks since boot.
  OptionalInt root_pid;
  OptionalInt run_id;
  OptionalInt parent_pid;
  OptionalInt worker_pid;  // A descendant that has a capture, which writes this itself.
  OptionalInt fork_ticks;
  OptionalInt inherited_bytes;  // Anonymous, at the fork.
  OptionalInt unshared_bytes;   // The most of those that were private while the parent lived.

  OptionalInt has_timeline_rested;          // Only in format 3, whose timeline could have gaps.
  OptionalInt checkpoint_unix_nanoseconds;  // Set in a checkpoint, which lacks all that came later.

  // Its footprint: see footprint.h.
  OptionalInt footprint_bytes;
  OptionalInt highest_footprint_bytes;
  OptionalInt high_water_bytes;     // The kernel's highest RSS, at the latest reading.
  OptionalInt droppable_bytes;      // The RSS that was not in the footprint then.
  OptionalInt common_bytes;         // The most shared memory that others had mapped too.
  OptionalInt written_tmpfs_bytes;  // An estimate of what it has written to a tmpfs and left.
  OptionalInt highest_written_tmpfs_bytes;
  OptionalInt tmpfs_folder;                // A blob: where most of that is.
  OptionalInt growth_place;                // A GrowthPlace.
  OptionalInt managed_heap;                // A ManagedHeap.
  OptionalInt cgroup_shared_memory_bytes;  // If this is set, the cache's bytes leave it out.
};

// Two tables in the file, so that either can grow.
struct Header : Process {
  KeptBreakdown near_peak;
  KeptBreakdown latest;
  KeptBreakdown most_retained;
};
inline constexpr std::array kKeptBreakdowns = {&Header::near_peak, &Header::latest,
                                               &Header::most_retained};

// These lie inside items, so they cannot grow. Append to the item instead.
static_assert(sizeof(Totals) == 88 && sizeof(Journal) == 808 && sizeof(Refusal) == 24 &&
              sizeof(PendingCounts) == 32);

}  // namespace tfmon
