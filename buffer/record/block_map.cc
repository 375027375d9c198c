// The block map's slow paths: new spans, large blocks, and forks.
#include "buffer/record/block_map.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <span>

// Linux 4.14 has them. Older headers do not.
#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#define MADV_KEEPONFORK 19
#endif

namespace tfmon {

// One of these cells at least is not a listed block's. Their owners may be writing them.
[[gnu::no_sanitize_thread]] bool CellPage::IsFilled() const {
  for (size_t index = 0; index <= list_.entries.size(); ++index) {
    if (*static_cast<const volatile uint32_t*>(&cells_[index]) != 0) return true;
  }
  return false;
}

// Another thread may take a cell as soon as it is empty, so each is written once.
[[gnu::no_sanitize_thread]] void CellPage::Fill() const {
  volatile uint32_t* const cells = cells_;
  // These end the runs of cells to write: each listed block's cell, and the end of the page.
  std::array<uint32_t, List::kEntries + 1> ends;
  size_t count = 0;
  for (const List::Entry& entry : std::span(list_.entries).first(list_.count)) {
    if (Load(entry.cell) != 0) ends[count++] = entry.index;
  }
  ends[count++] = kCells;
  std::ranges::sort(std::span(ends).first(count));
  size_t begin = 0;
  for (const size_t end : std::span(ends).first(count)) {
#pragma GCC unroll 8
    for (size_t index = begin; index < end; ++index) cells[index] = kEmpty;
    begin = end + 1;
  }
}

bool CellPage::Add(size_t index, uint32_t cell, bool is_likely_dense) const {
  const bool was_filled = IsFilled();
  if (!was_filled && !is_likely_dense && list_.count < list_.entries.size()) {
    list_.entries[list_.count] = {static_cast<uint32_t>(index), cell};
    Store(list_.count, list_.count + 1, __ATOMIC_RELEASE);
    return false;
  }
  if (!was_filled) Fill();
  Store(cells_[index], cell);
  return !was_filled;
}

void BlockMap::Open(uint32_t granule_shift) {
  granule_shift_ = granule_shift;
  granule_scale_ = uintptr_t{1} << (kWidestGranuleShift - granule_shift);
  lists_offset_ = kLargeBytes + PagesInASpan() * sizeof(uint16_t) + sizeof(CellPage::List);
  byte_cells_offset_ = CellsOffset() + (kSpanBytes >> granule_shift) * sizeof(uint32_t);
  SetKeptAcrossFork(false);
  Store(directory_.is_open, true);
}

void BlockMap::Close() {
  Store(directory_.is_open, false);
  for (size_t index = 0; index < span_count_; ++index) {
    const size_t place = used_places_[index];
    SystemUnmap(LeafOf(place), LeafBytes());
    directory_.keys[place] = 0;
  }
  span_count_ = filled_pages_ = 0;
  SetKeptAcrossFork(true);
}

void BlockMap::Abandon() {
  Store(directory_.is_open, false);
  SetFrozen(true);
}

void BlockMap::SetFrozen(bool is_frozen) {
  Store(is_frozen_, is_frozen);
  SetSlow(is_slow_);
}

void BlockMap::SetSlow(bool is_slow) {
  is_slow_ = is_slow;
  slow_bit_ = is_slow || is_frozen_ ? kSlowBit : 0;
  for (size_t index = 0; index < span_count_; ++index) {
    const size_t place = used_places_[index];
    Store(directory_.keys[place], KeyAt(place) | slow_bit_, __ATOMIC_SEQ_CST);
  }
}

void BlockMap::SetKeptAcrossFork(bool is_kept) {
  const uintptr_t begin = reinterpret_cast<uintptr_t>(&directory_.is_open) & -PageBytes();
  const uintptr_t end = RoundUpToPages(reinterpret_cast<uintptr_t>(&directory_.margin_after));
  madvise(reinterpret_cast<void*>(begin), end - begin, is_kept ? MADV_KEEPONFORK : MADV_WIPEONFORK);
}

size_t BlockMap::Find(uintptr_t address) const {
  const uintptr_t key = KeyOf(address);
  for (size_t place = key % kPlaces;; place = (place + 1) % kPlaces) {
    const uintptr_t found = KeyAt(place);
    // In this order, since the key of a wild address in the last span wraps round to 0.
    if (found == 0) return kNowhere;
    if (found == key) return place;
  }
}

size_t BlockMap::AddSpan(uintptr_t address) {
  const Lock lock(mutex_);
  if (const size_t place = Find(address); place != kNowhere) return place;
  // A place stays empty, to end every search.
  if (span_count_ == kMaxSpans) return kNowhere;
  const auto leaf = reinterpret_cast<uintptr_t>(MapOwnPages(LeafBytes()));
  if (leaf == 0) return kNowhere;
  size_t place = KeyOf(address) % kPlaces;
  while (directory_.keys[place] != 0) place = (place + 1) % kPlaces;
  directory_.cells[place] = leaf + CellsOffset() - GranuleOf(address & -kSpanBytes) * 4;
  directory_.leaves[place] = reinterpret_cast<Large*>(leaf);
  // So the hot path needs no test for a refusal.
  if (address < kSpanBytes) PageOf(place, 0).Add(0, kWatched << kSizeBits, true);
  Store(directory_.keys[place], KeyOf(address) | slow_bit_, __ATOMIC_RELEASE);
  used_places_[span_count_] = place;
  Store(span_count_, span_count_ + 1, __ATOMIC_RELEASE);
  return place;
}

// A heap that grows by small blocks alone is spared the lists, whose blocks are slow.
bool BlockMap::FollowsSmallBlocks(size_t place, uintptr_t address) const {
  if (address % kSpanBytes < BytesForAPage()) return false;
  const uintptr_t before = (address & -BytesForAPage()) - BytesForAPage();
  for (uintptr_t page = before; page < address; page += kSmallLimit) {
    if (Load(LargeOf(place, page).tag) != 0) return false;
  }
  return PageOf(place, before).IsFilled();
}

// Returns whether the page has been filled.
bool BlockMap::AddToPage(size_t place, uintptr_t address, uint32_t cell) {
  const bool is_likely_dense = FollowsSmallBlocks(place, address);
  if (uint16_t& number = ListNumberOf(place, address); number == 0 && !is_likely_dense)
    Store(number, ++ListNumbersOf(place)[PagesInASpan()], __ATOMIC_RELEASE);
  return PageOf(place, address).Add(IndexInPage(address), cell, is_likely_dense);
}

void BlockMap::Widen(const void* block) {
  const auto address = reinterpret_cast<uintptr_t>(block);
  const CellPage page = PageOf(KeyOf(address) % kPlaces, address);
  const Lock lock(mutex_);
  if (!MayWiden() || page.IsFilled()) return;
  page.Fill();
  Store(filled_pages_, filled_pages_ + 1);
}

bool BlockMap::PutSlowly(const void* address, Block block, Block& displaced) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  size_t place = Find(start);
  if (place == kNowhere) place = AddSpan(start);
  if (place == kNowhere) return false;
  if (block.bytes < kSmallLimit) {
    const auto value = static_cast<uint32_t>(block.account << kSizeBits | block.bytes);
    uint32_t* cell = CellOrEntryOf(place, start);
    displaced = BlockIn(cell);
    if (displaced.account == 0) displaced = TakeByte(place, start);
    if (cell != nullptr) [[likely]] {
      Store(*cell, value);
    } else if (block.account == kApplicationAccount && HasByteCells()) {
      ByteCellOf(place, start).Put(block.bytes);
    } else {
      const Lock lock(mutex_);
      if (AddToPage(place, start, value)) Store(filled_pages_, filled_pages_ + 1);
    }
    return true;
  }
  if ((Load(directory_.used_parts[place]) & PartBitOf(start)) == 0) {
    __atomic_fetch_or(&directory_.used_parts[place], PartBitOf(start), __ATOMIC_RELAXED);
  }
  Large& large = LargeOf(place, start);
  displaced = large.Peek();
  large.Put(start, block);
  return true;
}

Block BlockMap::PeekSlowly(const void* address) const {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const size_t place = Find(start);
  if (place == kNowhere) return {};
  if (const Large* large = FindLarge(place, start)) return large->Peek();
  const Block block = BlockIn(CellOrEntryOf(place, start));
  return block.account != 0 ? block : PeekByte(place, start);
}

[[gnu::no_sanitize_thread]] size_t BlockMap::GuessSmallBytes(uintptr_t address) const {
  const size_t place = Find(address);
  if (place == kNowhere) return 0;
  const uint32_t cell = *CellOf(place, address);
  const Block block = BlockIn(cell != 0 ? &cell : CellOrEntryOf(place, address));
  return (block.account != 0 ? block : PeekByte(place, address)).bytes;
}

Block BlockMap::TakeSlowly(const void* address) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const size_t place = Find(start);
  if (place == kNowhere) return {};
  if (Large* large = FindLarge(place, start)) return large->Take();
  uint32_t* cell = CellOrEntryOf(place, start);
  const Block block = BlockIn(cell);
  if (block.account == 0) return TakeByte(place, start);
  Store(*cell, cell == CellOf(place, start) ? CellPage::kEmpty : 0);
  return block;
}

BlockMap::Found BlockMap::FindLargeBlock(uintptr_t from) const {
  const size_t place = Find(from);
  if (place == kNowhere) {
    uintptr_t next = UINTPTR_MAX;
    for (size_t index = 0; index < SpanCount(); ++index) {
      if (const uintptr_t start = StartOf(used_places_[index]); start > from)
        next = std::min(next, start);
    }
    return {next};
  }
  const uintptr_t last = from | (kPartBytes - 1);
  if ((Load(directory_.used_parts[place]) & PartBitOf(from)) != 0) {
    const Large* large = &LargeOf(place, from);
    for (const Large* end = &LargeOf(place, last) + 1; large != end; ++large) {
      const uint32_t tag = Load(large->tag, __ATOMIC_ACQUIRE);
      if (tag == 0) continue;
      const uintptr_t address = last + 1 - (end - large) * kSmallLimit + tag % kSmallLimit;
      if (address >= from) return {address, {tag >> kSizeBits, Load(large->bytes)}};
    }
  }
  return {last != UINTPTR_MAX ? last + 1 : last};
}

bool BlockMap::Owns(uintptr_t address) const {
  for (size_t index = 0; index < Load(span_count_, __ATOMIC_ACQUIRE); ++index) {
    const Large* leaf = LeafOf(used_places_[index]);
    if (address - reinterpret_cast<uintptr_t>(leaf) < LeafBytes()) return true;
  }
  return false;
}

}  // namespace tfmon
