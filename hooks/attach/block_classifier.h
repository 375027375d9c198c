// Tells a stock runtime's dynamic tensors and arenas from its other blocks.
//
// Nothing announces them, but the runtime stores such a block in its tensor or arena planner before
// it allocates again. So a block that may be one stays undecided until the thread's next call.
// The thread must be inside tfmon, unless it says otherwise.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "buffer/os/sync.h"
#include "hooks/graph/graph.h"
#include "hooks/heap/scopes.h"
#include "hooks/model/arena_plan.h"

namespace tfmon {

// Most of a runtime's mallocs are for arrays of dims. A call site that has made many tiny blocks
// and never a tensor is trusted not to; if it does after all, ClaimMissedTensors finds the block.
// Threads share the tables without a lock: a race only delays the trust.
class PlainSites {
 public:
  [[gnu::always_inline]] bool IsTrusted(const void* site, size_t bytes) const {
    return bytes <= kLargestBytes && Load(trusted_[PlaceOf(site)]) == site;
  }

  void NotePlainBlock(const void* site, size_t bytes) {
    Record* record = bytes <= kLargestBytes ? Find(site) : nullptr;
    if (record == nullptr) return;
    const int blocks = Load(record->plain_blocks);
    if (blocks >= kBlocksToTrust) {
      Store(trusted_[PlaceOf(site)], site);
    } else if (blocks >= 0) {
      Store(record->plain_blocks, blocks + 1);
    }
  }

  void NoteTensor(const void* site) {
    if (Record* record = Find(site)) Store(record->plain_blocks, -1);
    if (Load(trusted_[PlaceOf(site)]) == site) Store(trusted_[PlaceOf(site)], nullptr);
  }

 private:
  static constexpr size_t kLargestBytes = 36;
  static constexpr int kBlocksToTrust = 32;
  static constexpr size_t kPlaces = 256;
  static constexpr size_t kProbes = 8;

  struct Record {
    const void* site;
    int plain_blocks;  // Negative for good, once it has made a tensor.
  };

  static size_t PlaceOf(const void* site) { return reinterpret_cast<uintptr_t>(site) % kPlaces; }

  Record* Find(const void* site) {
    for (size_t probe = 0; probe < kProbes; ++probe) {
      Record& record = records_[(PlaceOf(site) + probe) % kPlaces];
      if (Load(record.site) == nullptr) Store(record.site, site);
      if (Load(record.site) == site) return &record;
    }
    return nullptr;
  }

  std::array<const void*, kPlaces> trusted_{};
  std::array<Record, kPlaces> records_{};
};

[[gnu::visibility("hidden")]] extern constinit PlainSites g_plain_sites;

// What it takes to tell whether the thread's undecided block is a tensor or an arena.
struct Classification {
  GraphHandle planning;  // Prepared last: its arenas may be allocated next.
  bool may_be_tensor = false;
  const void* site = nullptr;  // Of its malloc.
  // What the block replaces, freed while it was undecided: a tensor's data and dims, or an arena.
  uint8_t replaced_count = 0;
  std::array<const void*, 2> replaced_addresses{};
  std::array<Block, 2> replaced{};
};
TFMON_THREAD_LOCAL Classification g_classification;

inline bool MayBeTensor(const ThreadState& thread, const Call& call) {
  return call.origin == Origin::kRuntimeMalloc && thread.innermost != nullptr &&
         GraphOf(*thread.innermost) != nullptr;
}

// The thread need not be inside tfmon.
[[gnu::always_inline]] inline bool MayBeTensorOrArena(const ThreadState& thread, size_t bytes,
                                                      const Call& call) {
  if (call.origin == Origin::kAnyone || call.origin == Origin::kRuntimeObject) return false;
  if (call.origin == Origin::kRuntimeMalloc && g_plain_sites.IsTrusted(call.site, bytes)) [[likely]]
    return false;
  return MayBeTensor(thread, call) ||
         (g_classification.planning.graph != nullptr && bytes >= kArenaAlignment);
}

inline void NoteUndecided(const ThreadState& thread, const Call& call) {
  g_classification.may_be_tensor = MayBeTensor(thread, call);
  g_classification.site = call.site;
}

// Charges the undecided block. `next_node` is about to run: the runtime may have allocated its
// outputs.
void DecideBlock(ThreadState& thread, Graph* next_graph = nullptr,
                 const abi::Node* next_node = nullptr);

// Before a free while a block is undecided. True if the free has been taken over: it releases the
// tensor or arena that the block replaces, and is counted after it.
bool DecideBeforeFree(ThreadState& thread, const void* address);

void ClaimIfMissed(ThreadState& thread, const Graph& graph, int tensor_index);

// For tensors whose data was stored later than that, as strings' is, or by the application. The
// thread need not be inside tfmon.
inline void ClaimMissedTensors(ThreadState& thread, const Graph& graph,
                               std::span<const int> tensors) {
  for (const int index : tensors) {
    const abi::Tensor* tensor = graph.reader.TensorAt(index);
    if (tensor != nullptr && tensor->IsDynamic() && tensor->data != nullptr) [[unlikely]]
      ClaimIfMissed(thread, graph, index);
  }
}

}  // namespace tfmon
