// The records that a capture's tables hold. Every field has a fixed width and its natural
// alignment, so a capture from a 32-bit board reads the same on a laptop. A record changes only by
// fields at its end: see docs/capture-format.md.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "buffer/format/optional_int.h"

namespace tfmon {

using BlobId = uint32_t;  // Offset of a 32-bit length and that many bytes. 0 is the empty blob.
using OwnerId = uint32_t;
using AccountId = uint32_t;  // 0 is no account.
using ModelId = uint16_t;

inline constexpr ModelId kNoModel = 0xFFFF;
inline constexpr int64_t kUnknown = -1;

enum class Phase : uint8_t { kInit, kPrepare, kInvoke, kFree };
inline constexpr int kPhaseCount = 4;

enum class OwnerKind : uint8_t {
  kApplication,
  kRuntime,   // The runtime's code, outside any kernel.
  kScope,     // Named through tfmon.h.
  kSubgraph,  // Owns arenas, and counts the subgraph's invokes.
  kOp,
  kDelegate,
};

// Who was running: an op in one phase, or one of the other kinds.
struct OwnerRecord {
  uint64_t calls;
  BlobId name;
  BlobId replaced_nodes;  // int32 node indices, in a delegate's init owner.
  AccountId heap_account;
  int32_t subgraph;
  int32_t node;
  ModelId model;
  OwnerKind kind;
  Phase phase;
  uint32_t is_brief;    // Its last timed call was too short to be worth a span.
  uint32_t is_builtin;  // An op that is known to be one of the runtime's own.
};
inline constexpr OwnerId kApplicationOwner = 0;
inline constexpr OwnerId kRuntimeOwner = 1;

// The heap accounts of the first two owners.
inline constexpr AccountId kApplicationAccount = 1;
inline constexpr AccountId kRuntimeAccount = 2;

struct Shape {
  static constexpr int kMaxRank = 7;
  int32_t rank = -1;  // Negative when unknown or above kMaxRank.
  std::array<int32_t, kMaxRank> dims{};
};

enum class AccountKind : uint8_t {
  kHeap,
  kCallSite,  // The share of a heap account, its parent, that one call stack allocated.
  kTensor,
  kArenaHead,
  kArenaTail,
  kArena,  // The hooks do not say which of the two.
  kAnonymousMapping,
  kFileMapping,
  kMappingSite,   // Like a call site, for mappings. With no stack, it has Python's pools.
  kThreadStacks,  // A share of a heap account: one block for each stack that glibc has mapped.
};
inline constexpr size_t kAccountKindCount = 10;

constexpr bool IsShare(AccountKind kind) {
  return kind == AccountKind::kCallSite || kind >= AccountKind::kMappingSite;
}

constexpr bool IsSite(AccountKind kind) {
  return kind == AccountKind::kCallSite || kind == AccountKind::kMappingSite;
}

struct Counters {
  uint64_t allocations;
  uint64_t frees;
  uint64_t allocated_bytes;
  int64_t live_bytes;
  int64_t peak_bytes;
  int64_t bytes_at_peak;  // Valid while peak_stamp is the current one; otherwise live_bytes is.
  uint64_t peak_stamp;
  uint64_t steady_allocations;  // Made during invokes other than an interpreter's first.
  uint64_t steady_bytes;
};

enum class AxisKind : uint32_t {
  kInvokes,
  kLoads,     // Read as each interpreter is built. A model's also as one ends.
  kIdleTime,  // Since the last invoke, or the last load before the first. Read as blocks change.
};
inline constexpr uint32_t kAxisKindCount = 3;

// With fewer invokes and loads than this, the absence of a leak means nothing.
inline constexpr uint64_t kCyclesToJudgeLeaks = 12;

// A level at an axis's latest reading. See history.h.
struct Track {
  int64_t level;
  uint32_t blocks;
  uint32_t history;  // Its index plus one. 0: the level has not changed.
};

// How a site's blocks came to get a stack. Each way has an account of its own, so the ledger counts
// only real blocks, and the reader multiplies them by their weight.
enum class Sampling : uint8_t {
  kAsked,  // By TFMON_STACKS.
  kLarge,  // A large block always gets one. In format 3, this marks a sample of any kind.
  kDrawn,  // With n added, each block stands for 2 to the power n.
};
inline constexpr int kMostWeightShift = 24;

constexpr Sampling DrawnWithShift(int shift) {
  return static_cast<Sampling>(static_cast<int>(Sampling::kDrawn) + shift);
}
constexpr int WeightShiftOf(Sampling sampling) {
  return std::clamp(static_cast<int>(sampling) - static_cast<int>(Sampling::kDrawn), 0,
                    kMostWeightShift);
}

// A site is the user's line in Python, and otherwise one call stack. The first of its accounts is
// its head, which has the site's histories. Format 3 has other fields here.
struct SiteState {
  AccountId head;
  uint32_t threads;  // How many of this account's blocks were their thread's first from that stack.
  // The account's huge blocks whose pages were probed, and the part of them that had no page.
  int64_t probed_bytes;
  int64_t untouched_bytes;

  // The rest is for the writer alone.
  int64_t sum_bytes;  // These two gather the site's accounts during a reading.
  uint32_t sum_blocks;
  std::array<uint8_t, kAxisKindCount> rises;  // Since the site's level last fell.
  uint8_t is_growing;                         // In a parent.
  uint64_t unused;
};

struct Account {
  Counters counters;
  uint64_t steady_cycles;  // Invokes that added to steady_allocations.
  uint64_t last_steady_cycle;
  Shape shape;            // A tensor's, when it was largest.
  int64_t largest_block;  // A tensor's, or the size of each of the threads' stacks.
  OwnerId owner;
  AccountId parent;
  BlobId label;  // A tensor's name, or a call site's uint64 return addresses, innermost first.
  ModelId model;
  AccountKind kind;
  Sampling sampling;  // A site's.
  AccountId next;     // On its axes, or among its parent's sites.
  AccountId first_site;
  std::array<Track, kAxisKindCount> tracks;
  SiteState site;
};

struct Cycles {
  uint64_t invokes;         // Outermost invokes that have ended.
  uint64_t steady_invokes;  // Those that were not their interpreter's first.
  uint64_t interpreters_created;
  uint64_t interpreters_ended;
};

struct Model {
  Cycles cycles;
  uint64_t fingerprint;
  int64_t repeated_weight_bytes;   // Packed again for another signature of one interpreter.
  int64_t duplicate_weight_bytes;  // Held by all interpreters but one, at the worst moment.
  uint32_t duplicate_copies;
  OwnerId weights_owner;       // The largest holder of those weights.
  BlobId path;                 // Empty for a model that was not mapped from a file.
  uint32_t used_interpreters;  // See Series.
  OptionalInt bytes;           // Its file's mapping, or else the span of its constants.
  // Invokes that followed a resize, as did the one before, and what was allocated between the two.
  OptionalInt resized_invokes;
  OptionalInt resize_allocations;
  OptionalInt resize_bytes;
  OptionalInt file_bytes;    // Of the model itself, wherever it lies.
  BlobId name;               // From its contents, for a model that has no path.
  uint32_t changes;          // For the writer alone: goes up with each change to its accounts.
  OptionalInt parsed_bytes;  // Resident in its mapping, before any weights were read.
};

struct ArenaTensor {
  int64_t bytes;
  Shape shape;
  BlobId name;
  BlobId producer_name;  // Empty for an input.
  int32_t producer_node;
  uint32_t is_scratch;
};

// What an interpreter kept after its input shrank.
struct HighWater {
  int64_t arena_bytes;
  int64_t workspace_bytes;
  Shape largest_input;
  Shape later_input;
};

struct KindUsage {
  int64_t used_bytes;
  int64_t requested_bytes;
  int64_t count;
};
// The seven kinds of TFLite Micro's allocation table, by their id there.
enum AllocationKind : size_t {
  kEvalTensors,        // The array of TfLiteTensor.
  kPersistentTensors,  // Their shapes.
  kQuantization,
  kPersistentBuffers,  // The persistent arena, less the variables.
  kVariables,
  kNodes,  // The array of nodes and registrations, and the nodes' lists of tensors.
  kOpData  // Builtin options, and what kernels other than delegates keep from their init.
};
inline constexpr int kAllocationKindCount = 7;

enum class Inspection : uint32_t {
  kNone,       // Through the hooks: head_bytes is both arenas, and nothing else is known.
  kAsPlanned,  // Without the kinds of allocation.
  kAfterInvoke,
};

// One subgraph of one model, as it was when its arena was largest in any interpreter.
struct Subgraph {
  static constexpr int kMaxArenaTensors = 8;
  OwnerId owner;
  Inspection inspection;
  int64_t head_bytes;
  int64_t tail_bytes;
  int64_t head_bytes_before;  // Before the growth that set head_bytes.
  uint64_t grew_after_invokes;
  Shape input_shape;  // Of the largest input.
  int32_t fullest_node;
  uint32_t arena_tensor_count;  // Alive at fullest_node; the largest are listed.
  std::array<ArenaTensor, kMaxArenaTensors> arena_tensors;
  std::array<KindUsage, kAllocationKindCount> kinds;
  std::array<HighWater, 2> high_water;  // Without a delegate, and with one.
  OptionalInt was_resized_in_pause;     // Its largest size is then unknown for good.
};

// A loaded object, for resolving call stacks later.
struct Module {
  uint64_t begin;
  uint64_t end;
  uint64_t load_bias;
  BlobId path;
  BlobId build_id;
};

// These lie inside items, so they cannot grow. Append to the item instead.
static_assert(sizeof(Shape) == 32 && sizeof(Counters) == 72 && sizeof(Track) == 16 &&
              sizeof(SiteState) == 48 && sizeof(Cycles) == 32 && sizeof(ArenaTensor) == 56 &&
              sizeof(HighWater) == 80 && sizeof(KindUsage) == 24);

}  // namespace tfmon
