// How a capture describes itself: a preamble, and a directory with an entry for each table.
//
//   live:     | Preamble | header | directory | trailer | chunk | ...       as they were needed
//   sealed:   | Preamble | directory | table | table | ...                  only the items in use
//
// Chunk 0 of a table holds `first_chunk_items`; every later chunk doubles the table.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tfmon {

inline constexpr std::array<char, 8> kMagic = {'T', 'F', 'M', 'O', 'N', '\r', '\n', '\x1a'};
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
  uint32_t is_sealed;        // Nothing writes to the file any more, and it has checksums.
  uint32_t checksum;         // Of the preamble, with this field as 0, and then the directory.
  uint32_t has_checkpoints;  // The file has no directory: it begins with a CheckpointHead.
  std::array<uint32_t, 5> unused;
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

// A live file says where its checkpoint file is, so that a later process can seal the capture.
struct LiveTrailer {
  uint32_t is_spare;
  std::array<char, 2300> capture_path;  // Empty if it has none yet.
};

struct CheckpointPlace {
  uint64_t offset;
  uint64_t bytes;     // 0: there is no such checkpoint.
  uint32_t checksum;  // That of its preamble, which tells it from an older one in the same place.
  uint32_t unused;
};

inline constexpr size_t kLivePathBytes = 256;

// The start of a checkpoint file. It fits one sector, and its preamble's checksum covers all of it.
struct CheckpointHead {
  Preamble preamble;
  std::array<CheckpointPlace, 2> checkpoints;  // The latest first.
  uint64_t started_unix_nanoseconds;           // With the pid, this identifies the process.
  int64_t created_unix_nanoseconds;
  int64_t run_id;
  uint32_t pid;
  uint8_t is_spare;  // Made ahead of a change of user or root. The process has not used TFLite.
  uint8_t has_ended_well;
  uint8_t is_locked;  // The writer's lock on this file lasts as long as it lives.
  uint8_t is_live_file_locked;
  std::array<char, 16> program;                // As /proc/PID/stat has it.
  std::array<char, kLivePathBytes> live_path;  // Empty if there is no live file.
};

static_assert(sizeof(Preamble) == 64 && sizeof(TableEntry) == 240 && sizeof(CheckpointHead) == 416);

}  // namespace tfmon
