// What a walk of glibc's heap has found: where the blocks in use lie, and the sums of their sizes.
// It takes a bit for each 16 bytes of small blocks, and a record for each large one.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "buffer/format/breakdown.h"
#include "hooks/inspect/target/target.h"

namespace tfmon::inspect {

// The layout of glibc's chunks on a 64-bit machine. A chunk begins with the size of the chunk
// before it, which is valid while that is free, and its own size with three flags.
namespace chunk {
inline constexpr uint64_t kHeaderBytes = 16;
inline constexpr uint64_t kOverheadBytes = 8;  // A block may use the next chunk's first word.
inline constexpr uint64_t kAlignment = 16;
inline constexpr uint64_t kLeastBytes = 32;
inline constexpr uint64_t kPreviousInUse = 1;
inline constexpr uint64_t kIsMapped = 2;
inline constexpr uint64_t kInThreadArena = 4;
inline constexpr uint64_t kFlags = 7;
}  // namespace chunk

struct HeapBlock {
  uint64_t address = 0;
  uint64_t bytes = 0;      // As malloc_usable_size gives them.
  bool is_mapped = false;  // It has a mapping of its own.

  Range range() const { return {address, address + bytes}; }
  bool operator==(const HeapBlock&) const = default;
};

class HeapIndex {
 public:
  explicit HeapIndex(const Target& target) : target_(target) {}

  // The block in use that starts at this address, or that holds it. Any address may be given.
  std::optional<HeapBlock> BlockAt(uint64_t address) const;
  std::optional<HeapBlock> BlockHolding(uint64_t address) const;

  // All that the allocator manages, in use or not.
  const RangeSet& ranges() const { return ranges_; }
  PartBytes used() const;
  PartBytes free() const { return free_; }
  PartBytes overhead() const { return overhead_; }
  // How many blocks of each size are in use.
  std::map<uint64_t, int64_t> CountsBySize() const;

  // The walk calls these in the order of addresses.
  void AddRange(Range range) { ranges_.Append(range); }
  void AddBlock(const HeapBlock& block);
  void AddFree(Range range);
  // Makes a small block free, if it is in use.
  void Release(const HeapBlock& block);

  static constexpr uint64_t kSmallLimit = 4096;

 private:
  // A bit for each place at which a small block can start.
  using Bitmap = std::array<uint64_t, 64>;
  static constexpr uint64_t kBitmapSpan = sizeof(Bitmap) * 8 * chunk::kAlignment;

  bool HasSmallBlockAt(uint64_t address) const;
  void FlipBitOf(uint64_t address);

  const Target& target_;
  RangeSet ranges_;
  std::unordered_map<uint64_t, Bitmap> bitmaps_;
  std::pair<uint64_t, Bitmap*> latest_bitmap_{0, nullptr};
  std::vector<HeapBlock> large_blocks_;
  std::array<int64_t, kSmallLimit / chunk::kOverheadBytes> small_counts_{};
  int64_t used_bytes_ = 0;
  PartBytes free_{};
  PartBytes overhead_{};
};

}  // namespace tfmon::inspect
