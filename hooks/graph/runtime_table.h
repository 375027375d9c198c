// The loaded copies of TFLite whose subgraphs tfmon has met. Entries never move, so they are found
// without a lock.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "buffer/os/sync.h"
#include "hooks/graph/graph.h"

namespace tfmon {

class RuntimeTable {
 public:
  Runtime* Find(const void* key) {
    for (size_t index = 0; index < Load(count_, __ATOMIC_ACQUIRE); ++index) {
      if (key != nullptr && Load(keys_[index], __ATOMIC_ACQUIRE) == key) return &runtimes_[index];
    }
    return nullptr;
  }

  // Whether the kernel route covers the runtime that this code belongs to.
  bool IsAttachedCode(const void* address) const {
    return HasFollowed([&](const Runtime& runtime) {
      return runtime.access == Access::kWrapped && runtime.code.Contains(address);
    });
  }

  // Whether the subgraphs of an instrumented runtime are followed.
  bool HasHooked() const {
    return HasFollowed([](const Runtime& runtime) { return runtime.access == Access::kHooked; });
  }

  // These two are for one thread at a time. Null if the table is full.
  Runtime* FindOrAdd(const Runtime& runtime) {
    if (Runtime* known = Find(runtime.key)) return known;
    const size_t index = std::find(keys_.begin(), keys_.end(), nullptr) - keys_.begin();
    if (index == keys_.size()) return nullptr;
    runtimes_[index] = runtime;
    Store(keys_[index], runtime.key, __ATOMIC_RELEASE);
    Store(count_, std::max(count_, index + 1), __ATOMIC_RELEASE);
    return &runtimes_[index];
  }

  template <class Predicate>
  void RemoveIf(Predicate is_gone) {
    for (size_t index = 0; index < count_; ++index) {
      if (keys_[index] != nullptr && is_gone(runtimes_[index])) Store(keys_[index], nullptr);
    }
  }

 private:
  static constexpr size_t kMostRuntimes = 32;

  template <class Predicate>
  bool HasFollowed(Predicate holds) const {
    for (size_t index = 0; index < Load(count_, __ATOMIC_ACQUIRE); ++index) {
      const Runtime& runtime = runtimes_[index];
      if (Load(keys_[index], __ATOMIC_ACQUIRE) != nullptr && runtime.has_layout && holds(runtime))
        return true;
    }
    return false;
  }

  std::array<const void*, kMostRuntimes> keys_{};  // Null for a free entry. Written last.
  std::array<Runtime, kMostRuntimes> runtimes_{};
  size_t count_ = 0;  // No entry from here on has been used.
};

}  // namespace tfmon
