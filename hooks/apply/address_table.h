// A table of a few of the host's blocks, which every free can ask about without a lock.
#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "buffer/os/scatter.h"
#include "buffer/os/sync.h"

namespace tfmon {

// It guards every AddressTable.
[[gnu::visibility("hidden")]] inline constinit Mutex<LockRank::kApplied> g_applied_mutex;

// All but MayHave need the lock, and the thread inside tfmon.
template <class Value>
class AddressTable {
 public:
  using Entries = std::map<uintptr_t, Value>;

  // It is never false for an address that the caller got after it was added.
  [[gnu::always_inline]] bool MayHave(uintptr_t address) const {
    return Load(counts_[Scatter(address, kBucketBits)]) != 0;
  }

  void Add(uintptr_t address, const Value& value) {
    if (entries_.insert_or_assign(address, value).second) Count(address, 1);
  }
  void Remove(uintptr_t address) {
    if (entries_.erase(address) != 0) Count(address, -1);
  }
  Value* Find(uintptr_t address) {
    const auto found = entries_.find(address);
    return found != entries_.end() ? &found->second : nullptr;
  }
  const Entries& entries() const { return entries_; }

 private:
  static constexpr int kBucketBits = 15;

  // A bucket that has once been full stays so.
  void Count(uintptr_t address, int change) {
    uint8_t& count = counts_[Scatter(address, kBucketBits)];
    if (count != UINT8_MAX) Store(count, static_cast<uint8_t>(count + change));
  }

  std::array<uint8_t, size_t{1} << kBucketBits> counts_{};
  Entries entries_;
};

}  // namespace tfmon
