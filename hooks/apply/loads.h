// Applies the remedies while XNNPACK loads a subgraph on the calling thread.
//
//   asks for the plan ... dense copies ... ReplaceNodeSubsets...( packs each layer ) ...
//   `-> NoteDelegateAtWork                 `-> BeginPacking                EndPacking <-'
//
// Between the first two, the thread's large blocks are served from pages of their own, since they
// may be copies of weights. Only the kernel's name then shows that the delegate is XNNPACK, which
// fills its blocks on this thread and within these calls. No other delegate's block is ever backed
// by a file. During packing, the large aligned blocks are the packed weights. Each is backed once
// two more have been asked for, so the peak falls too.
//
// hooks/attach finds these steps, with or without the recorder. Unless a function says otherwise,
// it is called outside tfmon.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "buffer/format/applied.h"
#include "hooks/heap/thread_state.h"
#include "hooks/tflite/abi.h"

namespace tfmon {

struct DelegateLoad {
  enum Stage : uint8_t { kNone, kPreparing, kPacking };

  Stage stage = kNone;
  bool backs_weights = false;
  bool has_large_blocks = false;
  uint64_t id = 0;          // Of the blocks that are served now.
  uint64_t sources_id = 0;  // During packing, of those that were served before it.
  const abi::Context* context = nullptr;
  const void* replacement = nullptr;  // It is in the context while the delegate has the graph.
  uintptr_t frame = UINTPTR_MAX;      // Packing happens below this.
  const void* newest_packed = nullptr;
  const void* older_packed = nullptr;
  AddressRange model_in_file;  // Pages that are safe to drop.
  AddressRange model_in_heap;  // Pages that a file has taken the place of.
};
TFMON_THREAD_LOCAL DelegateLoad g_load;

inline bool IsApplying() { return g_monitor.applied_keys != 0; }

// At start, inside tfmon. The folder is needed only for kFileBackedWeights.
void OpenLoads(ApplyKeys keys, std::string cache_folder, uint64_t cache_limit_bytes);
// Inside tfmon. Each obstacle is told once.
void NoteObstacle(Obstacle obstacle, int error = 0);
bool HasSeenXnnpack();

// A delegate has the context, and will call `replacement`. `is_new` if tfmon has only now put that
// there. It takes no lock, and may be called inside tfmon.
void NoteDelegateAtWork(const abi::Context& context, const void* replacement, bool is_new);
// `registration` is the kernel that the delegate hands over, and `frame` that of the replacement.
void BeginPacking(const abi::Context& context, const void* registration, uintptr_t frame);
void EndPacking();

// For each request of kLeastBackedBytes or more during a load. Null leaves it to the allocator.
void* ServeDuringLoad(size_t bytes, bool is_aligned);

// An exception can end a load unseen, and the thread's later blocks may be anything. So each call
// of the allocator checks the stack's height, and one that is refused ends the load.
inline void AbandonLoad() { g_load = {}; }
[[gnu::always_inline]] inline void AbandonLoadIfLeft(uintptr_t frame) {
  if (frame > g_load.frame) [[unlikely]]
    AbandonLoad();
}

// Inside tfmon, with no lock held.
void TrimIfAsked();

}  // namespace tfmon
