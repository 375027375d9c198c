// How a capture describes itself: a preamble, and a directory with an entry for each table.
//
//   running:  | Preamble | small tables | directory | chunk | chunk | ...   as they were needed
//   sealed:   | Preamble | directory | table | table | ...                  only the items in use
//
// Chunk 0 of a table holds `first_chunk_items`; every later chunk doubles the table.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tfmon {

inline constexpr std::array<char, 8> kMagic = {'T', 'F', 'M', 'O', 'N', '\r', '\n', '\x1a'};
// In a file that a process has made ahead of need, and has not moved its capture into.
inline constexpr std::array<char, 8> kSpareMagic = {'T', 'F', 'M', 'O', 'N', '\r', '\n', '\0'};
// A new table, field, fact or limitation needs no new version.
inline constexpr uint32_t kFormatVersion = 4;
inline constexpr size_t kMaxChunks = 24;

struct Preamble {
  std::array<char, 8> magic;
  uint32_t format_version;
  uint32_t preamble_bytes;
  uint64_t directory_offset;
  uint32_t table_count;
  uint32_t entry_bytes;
  uint32_t is_sealed;  // Nothing writes to the file any more, and it has checksums.
  uint32_t checksum;   // Of the preamble, with this field as 0, and then the directory.
  std::array<uint64_t, 3> unused;
};

using TableName = std::array<char, 16>;  // Padded with zeros.

struct TableEntry {
  TableName name;
  uint32_t item_bytes;
  uint32_t stride;    // From one item to the next. If it is longer, it ends with the item's mark.
  uint32_t checksum;  // Of a sealed table's items, with their marks.
  uint32_t unused;
  uint64_t first_chunk_items;
  uint64_t count;  // Raised after an item is written. For a ring, of all items ever begun.
  std::array<uint64_t, kMaxChunks> chunk_offsets;  // 0: the chunk is not in the file.
};

// No item is longer than a page, so every page in use holds a mark. Zeros, noise or another page in
// its place are thus noticed where there is no checksum: in the capture of a process that was
// killed.
constexpr uint64_t MarkOf(uint64_t index) { return uint64_t{0x4D41524B} << 32 | index; }
inline constexpr size_t kLongestStride = 4096;

static_assert(sizeof(Preamble) == 64 && sizeof(TableEntry) == 240);

}  // namespace tfmon
