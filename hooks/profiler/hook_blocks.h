// The tensors and arenas that an instrumented runtime reports. Its hooks disagree about sizes, and
// some releases come with no allocation, so each block is remembered. The thread must be inside
// tfmon.
#pragma once

#include <cstddef>
#include <map>
#include <optional>

#include "hooks/heap/thread_state.h"
#include "hooks/tflite/abi.h"

namespace tfmon {

class HookBlocks {
 public:
  void AddTensor(ThreadState& thread, const abi::Tensor& tensor, size_t bytes);
  void RemoveTensor(ThreadState& thread, const abi::Tensor& tensor);
  // A tensor's shape is set after its hook, so it is read at the thread's next one.
  void ReadShapeOfNewTensor();

  void AddArena(ThreadState& thread, int subgraph, int arena_id, size_t bytes);
  void RemoveArena(ThreadState& thread, int arena_id, size_t bytes);

  Mutex<LockRank::kHookBlocks>& mutex() { return mutex_; }

 private:
  // A key can stand twice, oldest first: an arena grows under its id, and after a realloc a
  // tensor's old address is released only when another thread may have been given it.
  using ByKey = std::multimap<uintptr_t, Block>;
  struct Blocks {
    ByKey tensors;
    ByKey arenas;
    std::map<AccountId, int64_t>
        newest_arena_bytes;  // An arena's old block is not part of its size.
  };

  Blocks& blocks();
  void CountNewestArena(uintptr_t key, int sign);

  Mutex<LockRank::kHookBlocks> mutex_;
  Blocks* blocks_ = nullptr;
};

[[gnu::visibility("hidden")]] extern constinit HookBlocks g_hook_blocks;

}  // namespace tfmon
