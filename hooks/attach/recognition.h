// Tells a stock runtime's dynamic tensors and arenas from its other blocks.
//
// Nothing announces them, but the runtime stores such a block in its tensor or arena planner before
// it allocates again. So a block that may be one stays undecided until the thread's next call.
// The thread must be busy.
#pragma once

#include <span>

#include "hooks/attach/graph.h"
#include "hooks/core/scopes.h"

namespace tfmon {

inline constexpr uintptr_t kArenaAlignment = 64;

// Most of a runtime's mallocs are for arrays of dims. A call site that has made many tiny blocks
// and never a tensor is trusted not to; if it does after all, ClaimMissedTensors finds the block.
struct PlainSite {
  static constexpr size_t kLargestBytes = 36;
  static constexpr int kBlocksToTrust = 32;

  const void* address;
  int plain_blocks;  // Negative for good, once it has made a tensor.
};
[[gnu::visibility("hidden")]] extern constinit std::array<PlainSite, 64> g_plain_sites;

inline PlainSite& EntryOfSite(const void* site) {
  return g_plain_sites[static_cast<uint32_t>(reinterpret_cast<uintptr_t>(site)) * 0x9E3779B1U >>
                       26];
}

// For a block that the runtime's own code has just allocated. The thread need not be busy.
inline bool ShouldStayUndecided(ThreadState& thread, size_t bytes, bool is_from_malloc,
                                const void* site) {
  if (thread.recorder.HasUndecided()) return true;
  const PlainSite& known = EntryOfSite(site);
  if (bytes <= PlainSite::kLargestBytes && Load(known.address) == site &&
      Load(known.plain_blocks) >= PlainSite::kBlocksToTrust) {
    return false;
  }
  const Scope* scope = Innermost(thread);
  Recognition& recognition = thread.recognition;
  recognition.may_be_tensor = is_from_malloc && scope != nullptr && scope->graph != nullptr;
  recognition.site = site;
  return recognition.may_be_tensor || (recognition.planning != nullptr && bytes >= kArenaAlignment);
}

// Charges the undecided block. `next_node` is about to run: the runtime may have allocated its
// outputs.
void DecideBlock(ThreadState& thread, Graph* next_graph = nullptr,
                 const abi::Node* next_node = nullptr);

// Before a free while a block is undecided. True if the free has been taken over: it releases the
// tensor or arena that the block replaces, and is counted after it.
bool DecideBeforeFree(ThreadState& thread, const void* address);

// For tensors whose data was stored later than that, as strings' is, or by the application.
void ClaimMissedTensors(ThreadState& thread, const Graph& graph, std::span<const int> tensors);

}  // namespace tfmon
