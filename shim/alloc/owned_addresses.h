// Remembers which addresses one allocator has mapped, so that a free is routed with two loads and
// no lock. It holds only whole granules, and never claims an address wrongly.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "buffer/os/pages.h"
#include "buffer/os/sync.h"

namespace tfmon {

class OwnedAddresses {
 public:
  static constexpr uint64_t kGranuleBytes = 64 << 10;

  [[gnu::always_inline]] bool Contains(const void* block) const {
    const uint64_t granule = reinterpret_cast<uintptr_t>(block) / kGranuleBytes;
    if (granule >= kGranules) return false;
    const bool* leaf = Load(leaves_[granule / kLeafGranules], __ATOMIC_ACQUIRE);
    return leaf != nullptr && Load(leaf[granule % kLeafGranules]);
  }

  // After the range has been mapped.
  void Add(AddressRange range) {
    Mark((range.begin + kGranuleBytes - 1) / kGranuleBytes, range.end / kGranuleBytes, true);
  }
  // Before it is unmapped.
  void Remove(AddressRange range) {
    Mark(range.begin / kGranuleBytes, (range.end + kGranuleBytes - 1) / kGranuleBytes, false);
  }

 private:
  static constexpr uint64_t kLeafGranules = 1 << 16;
  static constexpr size_t kLeaves = sizeof(void*) == 8 ? 1 << 16 : 1;
  static constexpr uint64_t kGranules = kLeaves * kLeafGranules;

  void Mark(uint64_t first, uint64_t end, bool is_owned) {
    for (uint64_t granule = first; granule < std::min(end, kGranules); ++granule) {
      bool* leaf = LeafOf(granule, is_owned);
      if (leaf != nullptr) Store(leaf[granule % kLeafGranules], is_owned);
    }
  }

  bool* LeafOf(uint64_t granule, bool is_needed) {
    bool*& place = leaves_[granule / kLeafGranules];
    bool* leaf = Load(place, __ATOMIC_ACQUIRE);
    if (leaf != nullptr || !is_needed) return leaf;
    auto* fresh = static_cast<bool*>(MapOwnPages(kLeafGranules));
    if (fresh == nullptr || __atomic_compare_exchange_n(&place, &leaf, fresh, false,
                                                        __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
      return fresh;
    }
    SystemUnmap(fresh, kLeafGranules);
    return leaf;
  }

  std::array<bool*, kLeaves> leaves_{};
};

}  // namespace tfmon
