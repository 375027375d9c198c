// Keeps the calls of mmap and munmap that could not wait for a lock, in their order, until a thread
// that holds the table of mappings takes them. Signal handlers may push.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "buffer/os/sync.h"
#include "buffer/record/mapping_table.h"

namespace tfmon {

struct MappingCall {
  AddressRange range;
  MappingUse use = MappingUse::kAnonymous;
  bool is_unmap = false;
  bool may_be_replacing = false;
  std::optional<OwnerId> payer;  // None: the mapping is not counted.
  const void* caller = nullptr;  // The return address, if the mapping is private.
};

class DeferredMappings {
 public:
  static constexpr size_t kCapacity = 4096;

  // False if it is full.
  bool Push(const MappingCall& call) {
    size_t place = Load(pushed_);
    do {
      if (place - Load(taken_, __ATOMIC_ACQUIRE) >= kCapacity) return false;
    } while (!__atomic_compare_exchange_n(&pushed_, &place, place + 1, true, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
    Slot& slot = slots_[place % kCapacity];
    slot.call = call;
    Store(slot.is_written, true, __ATOMIC_RELEASE);
    return true;
  }

  // One thread at a time.
  std::optional<MappingCall> Take() {
    if (Load(pushed_) == taken_) return std::nullopt;
    Slot& slot = slots_[taken_ % kCapacity];
    if (!Load(slot.is_written, __ATOMIC_ACQUIRE)) return std::nullopt;
    const MappingCall call = slot.call;
    Store(slot.is_written, false);
    Store(taken_, taken_ + 1, __ATOMIC_RELEASE);
    return call;
  }

 private:
  struct Slot {
    MappingCall call;
    bool is_written = false;
  };

  size_t pushed_ = 0;
  size_t taken_ = 0;
  std::array<Slot, kCapacity> slots_{};
};

}  // namespace tfmon
