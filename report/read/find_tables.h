// Finds the tables in a capture's bytes, without trusting them.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>

#include "buffer/format/directory.h"
#include "buffer/format/tables.h"

namespace tfmon::report {

// Why a capture cannot be read at all: one line that names the cause, but not the path.
class CaptureError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  static constexpr const char* kTruncated = "the capture is truncated inside its header";
  static constexpr const char* kDamaged = "the capture's header is damaged";
};

struct FoundTables {
  Tables tables;  // Each has only as much capacity as the bytes really hold.
  bool is_sealed = false;
  bool is_damaged = false;
  bool lacks_items = false;  // The bytes end too soon, which is damage unless the writer runs.
  std::span<const std::byte> packed;  // If not empty, the capture is in here: see packing.h.
  std::shared_ptr<void> upgraded;     // Holds the tables that were converted from an older format.
};

// The bytes must be 64-byte aligned. Throws CaptureError if not even the header can be read.
FoundTables FindTables(std::span<const std::byte> bytes);

// Throws CaptureError unless the bytes begin a capture of a format that this release knows.
Preamble ReadPreamble(std::span<const std::byte> bytes);

// A table's description, and the word in the file that counts its items.
struct FoundEntry {
  TableEntry entry;
  uint64_t* count;
};
// Finds tables whose descriptions do not come from a directory. They lie after `header_bytes`.
FoundTables FindListedTables(std::span<const std::byte> bytes, uint64_t header_bytes,
                             const std::map<Table, FoundEntry>& entries);

}  // namespace tfmon::report
