// Finds a live block's account and size from its address, with no lock and without touching the
// heap.
//
//   address:  | span (16 MiB)       | granule                  |    |
//               `-> directory entry   `-> cell in the span's leaf: account << 12 | size
//
// A block of 4 KiB or more has a record for its first page instead, so it costs 0.4% at most and
// not the cells' 12.5%. The first few small ones in a page of cells are listed: see CellPage.
// In a large heap the application's blocks have a ByteCell, which costs 3%.
// Only a block's owner reads or writes its cell.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "buffer/format/pending_counts.h"
#include "buffer/os/pages.h"
#include "buffer/os/sync.h"

namespace tfmon {

// A page of the block map's cells, and the short list that stands in for it at first. A few small
// blocks among large ones thus do not make the page resident.
//
// A cell is 0 until its page is filled, and the hot path takes only kEmpty cells. The cell of a
// listed block stays 0 even then.
class CellPage {
 public:
  static constexpr size_t kCells = 1024;
  static constexpr uint32_t kEmpty = 1;

  // Entries are used once, so an address that is in steady use soon gets a real cell.
  struct List {
    static constexpr size_t kEntries = 31;
    struct Entry {
      uint32_t index;
      uint32_t cell;  // 0 once its block has gone.
    };
    uint32_t count;
    uint32_t unused;
    std::array<Entry, kEntries> entries;
  };

  CellPage(uint32_t* cells, List& list) : cells_(cells), list_(list) {}

  // What stands for the cell, or null.
  uint32_t* FindListed(size_t index) const {
    for (size_t at = Load(list_.count, __ATOMIC_ACQUIRE); at-- > 0;) {
      List::Entry& entry = list_.entries[at];
      if (entry.index == index && Load(entry.cell) != 0) return &entry.cell;
    }
    return nullptr;
  }
  bool HasListed() const { return Load(list_.count) != 0; }

  // The rest need the block map's lock.
  bool IsFilled() const;
  // For a cell that was 0, and is not listed. Returns whether that has filled the page. Unless it
  // is likely to be dense, the page must have a list of its own.
  bool Add(size_t index, uint32_t cell, bool is_likely_dense) const;
  void Fill() const;

 private:
  uint32_t* cells_;
  List& list_;
};

struct Block {
  AccountId account = 0;  // 0: no block.
  uint64_t bytes = 0;
};

// What the cell of a small block holds.
inline uint32_t CellValueOf(Block block) {
  return TagOf(block.account) | static_cast<uint32_t>(block.bytes);
}

// The size of a small block of the application's, in one byte for each granule. A longer block
// covers the next granule too, whose byte then holds the upper bits.
class ByteCell {
 public:
  explicit ByteCell(uint8_t* bytes) : bytes_(bytes) {}

  bool IsEmpty() const { return Load(bytes_[0]) < kShort; }
  // Sizes come in no order, so these two do without a branch. Size needs a cell that is not empty.
  uint32_t Size() const {
    const uint32_t first = Load(bytes_[0]);
    const uint32_t if_long = Load(bytes_[1]) * kLong - (kLong - kShort);
    return first - kShort + (if_long & -(first / kLong));
  }
  void Put(size_t size) const {
    const bool is_long = size >= kLong - kShort;
    Store(bytes_[is_long ? 1 : 0], static_cast<uint8_t>(size / kLong));
    Store(bytes_[0], static_cast<uint8_t>(is_long ? kLong | size : kShort + size));
  }
  Block Peek() const { return IsEmpty() ? Block{} : Block{kApplicationAccount, Size()}; }
  void Clear() const { Store(bytes_[0], 0); }

 private:
  // A long block's second byte is below kShort, so it reads as an empty cell and needs no clearing.
  static constexpr uint32_t kShort = 0x20;
  static constexpr uint32_t kLong = 0x80;

  uint8_t* bytes_;
};

class BlockMap {
 public:
  static constexpr int kSizeBits = kTagShift;
  static constexpr size_t kSmallLimit = size_t{1} << kSizeBits;
  // Marks a block whose free someone waits for, and who keeps its real Block meanwhile.
  static constexpr AccountId kWatched = 0xFFFFE;

  // Blocks must start at least 2^granule_shift bytes apart.
  void Open(uint32_t granule_shift);
  void Close();
  // Closes it to new callers, but leaves the memory to one that is under way.
  void Abandon();
  // False before Open, and in the child of a fork that ran no handlers: the kernel wipes the
  // directory there, so that the child cannot write to its parent's capture.
  bool IsOpen() const { return Load(directory_.is_open); }
  void SetKeptAcrossFork(bool is_kept);

  // While it is frozen no cell is quick, so that threads come to wait for the ledger. The mutex
  // must be locked.
  void SetFrozen(bool is_frozen);
  bool IsFrozen() const { return Load(is_frozen_); }
  // The same, but threads may go on with their pending counts.
  void SetSlow(bool is_slow);

  // Null unless the span is in the first place that it may be. A null block's is never empty.
  [[gnu::always_inline]] uint32_t* QuickCell(const void* block) const {
    const auto address = reinterpret_cast<uintptr_t>(block);
    const uintptr_t key = KeyOf(address);
    const size_t place = key % kPlaces;
    if (!HasKey(place, key)) [[unlikely]]
      return nullptr;
    uint32_t* cell = CellOf(place, address);
    if (cell == nullptr) __builtin_unreachable();
    return cell;
  }

  // True if the block is certainly not in the map, as after a pause. `cell` is its quick cell.
  [[gnu::always_inline]] bool IsAbsent(const void* block, const uint32_t* cell) const {
    const auto address = reinterpret_cast<uintptr_t>(block);
    const size_t place = KeyOf(address) % kPlaces;
    if (cell == nullptr) return Load(directory_.keys[place], __ATOMIC_ACQUIRE) == 0;
    const uint32_t value = Load(*cell);
    return (value == CellPage::kEmpty || (value == 0 && !PageOf(place, address).HasListed())) &&
           Load(LargeOf(place, address).tag) == 0 &&
           (!HasByteCells() || ByteCellOf(place, address).IsEmpty());
  }

  // Once the heap is large, a block of the application's has a byte wherever its cell is still 0.
  bool HasByteCells() const { return Load(filled_pages_) >= kPagesForAnyBlocks; }
  // For a block that has a quick cell.
  [[gnu::always_inline]] ByteCell QuickByteCell(const void* block) const {
    const auto address = reinterpret_cast<uintptr_t>(block);
    return ByteCellOf(KeyOf(address) % kPlaces, address);
  }
  // Gives full cells, which are quicker, to the page of a block that has a quick cell. It takes the
  // mutex, and does nothing once too many pages have them.
  bool MayWiden() const { return Load(filled_pages_) < kPagesForBusyBlocks; }
  void Widen(const void* block);

  // False if there is no memory for a leaf. `displaced` gets a block whose free was never seen.
  // It may take the mutex.
  bool Put(const void* address, Block block, Block& displaced) {
    uint32_t* cell = block.bytes < kSmallLimit ? QuickCell(address) : nullptr;
    if (cell == nullptr || Load(*cell) == 0) return PutSlowly(address, block, displaced);
    displaced = BlockIn(cell);
    Store(*cell, CellValueOf(block));
    return true;
  }
  // These two are for a large block that has a quick cell. The first is false, having changed
  // nothing, unless its record is empty and lies in a part that is in use.
  [[gnu::always_inline]] bool PutLargeQuickly(const void* address, Block block) {
    const auto start = reinterpret_cast<uintptr_t>(address);
    const size_t place = KeyOf(start) % kPlaces;
    Large& large = LargeOf(place, start);
    if ((Load(directory_.used_parts[place]) & PartBitOf(start)) == 0 || Load(large.tag) != 0)
      return false;
    large.Put(start, block);
    return true;
  }
  // Gives no block unless `may_take` agrees.
  template <class MayTake>
  [[gnu::always_inline]] Block TakeLargeQuickly(const void* address, MayTake may_take) {
    const auto start = reinterpret_cast<uintptr_t>(address);
    Large* large = FindLarge(KeyOf(start) % kPlaces, start);
    return large != nullptr && may_take(large->Peek()) ? large->Take() : Block{};
  }
  // Gives a block that is in the map to another account.
  void Reassign(const void* address, Block block) {
    if (HasByteCells() && BlockIn(QuickCell(address)).account == 0) TakeSlowly(address);
    Block displaced;
    Put(address, block, displaced);
  }
  // The address may be anything. The key of one in the last span wraps round to an empty place's.
  Block Peek(const void* address) const {
    if (KeyOf(reinterpret_cast<uintptr_t>(address)) == 0) return {};
    const Block small = BlockIn(QuickCell(address));
    return small.account != 0 ? small : PeekSlowly(address);
  }
  Block Take(const void* address) {
    uint32_t* cell = QuickCell(address);
    const Block small = BlockIn(cell);
    if (small.account == 0) return TakeSlowly(address);
    Store(*cell, CellPage::kEmpty);
    return small;
  }
  // The size of a small block that may be any thread's, or 0. It can be out of date at once.
  size_t GuessSmallBytes(uintptr_t address) const;

  // Finds the first large block that starts at or after `from`, in a bounded time: it reads the
  // records of at most 1 MiB of addresses. If it finds none, the search goes on at `address`, which
  // is UINTPTR_MAX after the last span. A block that another thread adds or takes can be missed.
  struct Found {
    uintptr_t address;
    Block block;
  };
  Found FindLargeBlock(uintptr_t from) const;
  size_t SpanCount() const { return Load(span_count_, __ATOMIC_ACQUIRE); }
  // Visits the sizes of one small block in 256, in the span with that index, on glibc's granule.
  template <class Visit>
  void ForSomeSmallBlocks(size_t span, Visit visit) const {
    constexpr uintptr_t kRunBytes = 2048;
    constexpr uintptr_t kStrideBytes = 256 * kRunBytes;
    const size_t place = used_places_[span];
    for (uintptr_t run = 0; run < kSpanBytes; run += kStrideBytes) {
      for (uintptr_t offset = 0; offset < kRunBytes; offset += uintptr_t{1} << granule_shift_) {
        const uint32_t cell = Load(*CellOf(place, StartOf(place) + run + offset));
        if (cell > CellPage::kEmpty && cell >> kSizeBits < kWatched) visit(cell % kSmallLimit);
        const Block in_byte = PeekByte(place, StartOf(place) + run + offset);
        if (in_byte.account != 0) visit(in_byte.bytes);
      }
    }
  }
  bool Owns(uintptr_t address) const;

  Mutex<LockRank::kBlockMap>& mutex() { return mutex_; }

 private:
  static constexpr int kSpanShift = 24;
  static constexpr uintptr_t kSpanBytes = uintptr_t{1} << kSpanShift;
  static constexpr size_t kPlaces = sizeof(void*) == 8 ? 65536 : 512;
  static constexpr size_t kMaxSpans = std::min<size_t>(16384, kPlaces - 1);
  static constexpr int kWidestGranuleShift = 5;
  static constexpr uintptr_t kSlowBit = ~(UINTPTR_MAX >> 1);
  static constexpr size_t kLargestPage = 64 << 10;
  // The first 256 KiB of cells are for any blocks. Up to 1 MiB, the application gets more where its
  // blocks come and go.
  static constexpr size_t kPagesForAnyBlocks = 64;
  static constexpr size_t kPagesForBusyBlocks = 256;

  struct Large {
    uint32_t tag;  // account << 12 | the offset in the page
    uint64_t bytes;

    Block Peek() const { return {Load(tag) >> kSizeBits, Load(bytes)}; }
    void Put(uintptr_t address, Block block) {
      Store(bytes, block.bytes);
      Store(tag, block.account << kSizeBits | address % kSmallLimit, __ATOMIC_RELEASE);
    }
    Block Take() {
      const Block block = Peek();
      Store(tag, 0, __ATOMIC_RELEASE);
      return block;
    }
  };
  static constexpr size_t kLargeBytes = kSpanBytes / kSmallLimit * sizeof(Large);

  // A part of a span has one page of records, which need not be faulted in just to be searched.
  static constexpr uintptr_t kPartBytes = kSpanBytes / 16;
  static uint16_t PartBitOf(uintptr_t address) { return 1U << address % kSpanBytes / kPartBytes; }

  static constexpr size_t kNowhere = kPlaces;

  static uintptr_t KeyOf(uintptr_t address) {
    return (uint64_t{address} + kSpanBytes) >> kSpanShift;
  }
  [[gnu::always_inline]] bool HasKey(size_t place, uintptr_t key) const {
    if (LoadInPlace<__ATOMIC_ACQUIRE>(directory_.keys[place]) != key) return false;
    KeepOrder();
    return true;
  }
  uintptr_t KeyAt(size_t place) const {
    return Load(directory_.keys[place], __ATOMIC_ACQUIRE) & ~kSlowBit;
  }
  uintptr_t StartOf(size_t place) const { return (KeyAt(place) - 1) << kSpanShift; }
  // On x86-64, a product and a fixed shift are quicker than a variable shift.
  uintptr_t GranuleOf(uintptr_t address) const {
    if constexpr (sizeof(void*) == 8) return address * granule_scale_ >> kWidestGranuleShift;
    return address >> granule_shift_;
  }
  uint32_t* CellOf(size_t place, uintptr_t address) const {
    return reinterpret_cast<uint32_t*>(directory_.cells[place] + GranuleOf(address) * 4);
  }
  size_t IndexInPage(uintptr_t address) const { return GranuleOf(address) % CellPage::kCells; }
  uintptr_t BytesForAPage() const { return CellPage::kCells << granule_shift_; }
  // Lists are given out in turn, so that a few scattered blocks need few pages. Until a page of
  // cells has its own, it has list 0, which stays empty. The number after the last page's counts
  // them.
  uint16_t* ListNumbersOf(size_t place) const {
    return reinterpret_cast<uint16_t*>(LeafOf(place) + kSpanBytes / kSmallLimit);
  }
  size_t PagesInASpan() const { return kSpanBytes / BytesForAPage(); }
  uint16_t& ListNumberOf(size_t place, uintptr_t address) const {
    return ListNumbersOf(place)[GranuleOf(address % kSpanBytes) / CellPage::kCells];
  }
  CellPage PageOf(size_t place, uintptr_t address) const {
    auto* lists =
        reinterpret_cast<CellPage::List*>(reinterpret_cast<char*>(LeafOf(place)) + lists_offset_);
    return {CellOf(place, address & -BytesForAPage()),
            lists[Load(ListNumberOf(place, address), __ATOMIC_ACQUIRE)]};
  }
  // Null if the address has neither.
  uint32_t* CellOrEntryOf(size_t place, uintptr_t address) const {
    uint32_t* cell = CellOf(place, address);
    if (Load(*cell) != 0) [[likely]]
      return cell;
    return PageOf(place, address).FindListed(IndexInPage(address));
  }
  // A leaf is its large records, its lists and their numbers, its cells and then its byte cells.
  Large* LeafOf(size_t place) const { return directory_.leaves[place]; }
  Large& LargeOf(size_t place, uintptr_t address) const {
    return LeafOf(place)[address % kSpanBytes / kSmallLimit];
  }
  size_t CellsOffset() const {
    return RoundUpToPages(lists_offset_ + (PagesInASpan() + 1) * sizeof(CellPage::List));
  }
  // The last byte cell may be followed by a long block's second.
  size_t LeafBytes() const { return byte_cells_offset_ + (kSpanBytes >> granule_shift_) + 1; }
  ByteCell ByteCellOf(size_t place, uintptr_t address) const {
    return ByteCell(reinterpret_cast<uint8_t*>(LeafOf(place)) + byte_cells_offset_ +
                    GranuleOf(address % kSpanBytes));
  }
  Block PeekByte(size_t place, uintptr_t address) const {
    return HasByteCells() ? ByteCellOf(place, address).Peek() : Block{};
  }
  Block TakeByte(size_t place, uintptr_t address) const {
    const Block block = PeekByte(place, address);
    if (block.account != 0) ByteCellOf(place, address).Clear();
    return block;
  }
  size_t Find(uintptr_t address) const;
  size_t AddSpan(uintptr_t address);
  static Block BlockIn(const uint32_t* cell) {
    const uint32_t value = cell != nullptr ? Load(*cell) : 0;
    return value > CellPage::kEmpty ? Block{AccountIn(value), value % kSmallLimit} : Block{};
  }
  bool PutSlowly(const void* address, Block block, Block& displaced);
  Block PeekSlowly(const void* address) const;
  Block TakeSlowly(const void* address);
  Large* FindLarge(size_t place, uintptr_t address) const {
    Large& large = LargeOf(place, address);
    const uint32_t tag = Load(large.tag, __ATOMIC_ACQUIRE);
    return tag != 0 && tag % kSmallLimit == address % kSmallLimit ? &large : nullptr;
  }
  bool AddToPage(size_t place, uintptr_t address, uint32_t cell);
  bool FollowsSmallBlocks(size_t place, uintptr_t address) const;

  uint32_t granule_shift_ = 0;
  uintptr_t granule_scale_ = 0;
  size_t lists_offset_ = 0;
  size_t byte_cells_offset_ = 0;
  size_t filled_pages_ = 0;
  uintptr_t slow_bit_ = 0;  // In every key.
  bool is_frozen_ = false;
  bool is_slow_ = false;
  size_t span_count_ = 0;
  Mutex<LockRank::kBlockMap> mutex_;
  // The margins let whole pages around the directory be wiped without harm to its neighbours.
  struct {
    std::array<char, kLargestPage> margin_before;
    bool is_open;
    std::array<uintptr_t, kPlaces> keys;   // A span's number plus one, written last.
    std::array<uintptr_t, kPlaces> cells;  // Where the cell of address 0 would be.
    std::array<Large*, kPlaces> leaves;
    std::array<uint16_t, kPlaces> used_parts;  // A bit for each that has held a large block.
    std::array<char, kLargestPage> margin_after;
  } directory_{};
  std::array<uint16_t, kMaxSpans> used_places_{};
};

}  // namespace tfmon
