// What a thread has counted since it last published to the accounts. The counts lie in the capture,
// so a kill loses nothing. docs/architecture.md explains them with an example.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "buffer/format/records.h"
#include "buffer/os/sync.h"

namespace tfmon {

enum class Allocator : uint8_t { kHeap, kArena, kDynamic };
inline constexpr size_t kAllocatorCount = 3;

// A count and a byte sum in one word, so that one store records a block.
struct Tally {
  static constexpr uint64_t kOneBlock = uint64_t{1} << 40;
  static constexpr uint64_t Blocks(uint64_t tally) { return tally >> 40; }
  static constexpr int64_t Bytes(uint64_t tally) {
    return static_cast<int64_t>(tally & (kOneBlock - 1));
  }
  // A full tally's count is halfway to overflowing.
  static constexpr bool IsFull(uint64_t tally) { return static_cast<int64_t>(tally) < 0; }
};

// A tag is an account's id as the block map's cells hold it: above twelve bits for the size.
inline constexpr int kTagShift = 12;
constexpr uint32_t TagOf(AccountId account) { return account << kTagShift; }
constexpr AccountId AccountIn(uint64_t tagged) {
  return static_cast<uint32_t>(tagged) >> kTagShift;
}

// One thread's tallies for one account. Their drift is the bytes allocated less the bytes freed.
struct PendingCounts {
  // The key is the account's tag and these fields. The hot path tests them all in one comparison.
  static constexpr uint64_t kOneStamp = uint64_t{1} << 32;
  static constexpr uint64_t kStampMask = 0xFFFF * kOneStamp;  // 0: unused since the publication.
  static constexpr int kAllocatorShift = 48;
  static constexpr uint64_t kAllocatorMask = uint64_t{3} << kAllocatorShift;
  static constexpr uint64_t kSlowBit = uint64_t{1} << 50;  // It keeps the hot path out.
  static constexpr uint64_t kMarkBit = uint64_t{1} << 51;  // Always set, so zeros show as damage.
  static constexpr int kKeyBits = 52;

  static constexpr uint64_t KeyOf(AccountId account, Allocator allocator) {
    return kMarkBit | static_cast<uint64_t>(allocator) << kAllocatorShift | TagOf(account);
  }

  uint64_t key;
  uint64_t allocated;
  uint64_t freed;
  int32_t high;     // The highest drift.
  int32_t at_peak;  // The drift at the peak that the key's stamp names.

  AccountId account() const { return AccountIn(Load(key)); }
  size_t allocator() const { return (Load(key) & kAllocatorMask) >> kAllocatorShift; }
  int32_t Drift() const { return static_cast<int32_t>(allocated - freed); }
  bool IsEmpty() const { return (allocated | freed) == 0; }
  // An entry with an older stamp has not changed since the peak.
  int32_t DriftAt(uint64_t peak) const {
    return ((Load(key) ^ peak) & kStampMask) == 0 ? at_peak : Drift();
  }
};

// A block that has been allocated, but not yet charged because it may be a tensor or an arena.
struct UndecidedBlock {
  uint64_t bytes;
  AccountId account;  // Charged if nothing claims the block. 0: there is no such block.
  // Set while the block moves to an entry. If that has this many blocks, it has arrived.
  uint32_t place_in_entry;

  bool HasArrivedIn(uint64_t allocated) const {
    return place_in_entry != 0 && Tally::Blocks(allocated) >= place_in_entry;
  }
};

// Who pays for a thread's next block. Entering an op is one copy of this.
struct alignas(16) Running {
  std::array<uint32_t, 2> tags;  // For anyone's calls, and for a runtime's. 0: not known yet.
  OwnerId owner;                 // Of the innermost scope or call.
  uint32_t is_deferred;          // The call has no scope yet.
};

// Only the slot's thread writes it, unless the thread has gone.
struct alignas(64) ThreadSlot {
  static constexpr uint32_t kMostEntries = 4096;

  // Entries lie in a run of their own table. An account has one place in the run.
  uint32_t PlaceOf(AccountId account) const { return account & (entry_count - 1); }

  void MarkUsed(uint32_t place) {
    Store(used[place / 64], used[place / 64] | uint64_t{1} << place % 64);
    Store(used_words, used_words | uint64_t{1} << place / 64);
  }
  template <class Visit>
  void ForEachUsedPlace(Visit visit) const {
    for (uint64_t words = Load(used_words); words != 0; words &= words - 1) {
      const uint32_t word = std::countr_zero(words);
      for (uint64_t bits = Load(used[word]); bits != 0; bits &= bits - 1)
        visit(word * 64 + std::countr_zero(bits));
    }
  }
  // The present drifts become the shares of the peak, in one store.
  void DeclarePeak() {
    Store(peak, (peak & PendingCounts::kStampMask) + PendingCounts::kOneStamp + latest_tag);
  }

  Running running;
  uint64_t peak;  // The stamp of the entries' highest sum, and the tag of the block that made it.
  uint32_t latest_tag;  // Of the latest block that may have made a peak. 0: there was none.
  std::array<int32_t, kAllocatorCount> highs;  // The highest sum of each allocator's drifts.
  uint32_t first_entry;
  uint32_t entry_count;  // A power of two.
  uint32_t is_steady;
  AccountId decided_account;  // Its entry is the one that the undecided block is moving to.
  UndecidedBlock undecided;
  uint64_t requested_bytes;  // A large request that the allocator has not answered yet.
  uint32_t thread;           // The kernel's id. 0: the slot is free.

  // The rest is for the writer alone.
  int32_t allowance;       // How far an entry, or a sum of entries, may drift.
  uint32_t next_free;      // The next free slot's index plus one.
  uint16_t is_listed;      // See PendingLevels.
  uint16_t was_unchanged;  // At the latest look of PendingLevels.
  uint64_t moving_bytes;   // A block that realloc is moving, which histories must not miss.
  AccountId moving_account;
  uint32_t conflicts;  // How often two accounts have wanted one place in this run.
  std::array<uint64_t, 2> unused;
  // A bit for each entry that has been used since the publication, and one for each word of those.
  uint64_t used_words;
  std::array<uint64_t, kMostEntries / 64> used;
};

}  // namespace tfmon
