// A sealed capture holds only the items in use, with checksums. It is the result at a process's
// end, and also the form of each checkpoint. It is always a copy, since other threads go on
// counting in the live tables until the process is gone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "buffer/file/file_io.h"
#include "buffer/format/tables.h"

namespace tfmon {

// Writes tables of this release's layout into a new, empty file, packed if that is worthwhile.
// `freed_bytes` is the disk that the new file will give back by replacing another.
int WriteSealed(const Tables& tables, const File& file, uint64_t freed_bytes);

// Heap memory that is not zeroed, so that only the pages in use become resident.
class Buffer {
 public:
  Buffer() = default;
  // It is empty if there is no memory.
  explicit Buffer(uint64_t bytes);
  std::byte* data() const { return reinterpret_cast<std::byte*>(words_.get()); }
  size_t size() const { return size_; }

 private:
  std::unique_ptr<uint64_t[]> words_;  // NOLINT(modernize-avoid-c-arrays): a vector zeroes.
  size_t size_ = 0;
};

// A sealed capture that is made in memory, in steps whose length the caller chooses.
class SealedImage {
 public:
  // The size of an image that keeps at most `most_events` events.
  static uint64_t BytesFor(const Tables& tables, uint64_t most_events);

  explicit SealedImage(uint64_t room_bytes) : buffer_(room_bytes) {}
  bool HasMemory() const { return buffer_.size() != 0; }

  // The steps, in order. Each that takes `bytes` does about that much, and is true once it is done.
  // Makes the pages resident, so that Copy, during which the counts must hold still, is short.
  bool Touch(size_t bytes);
  // False if the tables have outgrown the room.
  bool Copy(const Tables& tables, uint64_t most_events);
  // After Copy, and before Checksum.
  void MarkAsCheckpoint(int64_t unix_nanoseconds);
  bool Checksum(size_t bytes);

  std::span<const std::byte> bytes() const { return {buffer_.data(), size_}; }
  // It covers the directory, and so every table's checksum.
  uint32_t checksum() const;

 private:
  Buffer buffer_;
  size_t size_ = 0;
  size_t touched_bytes_ = 0;
  size_t checked_tables_ = 0;
  size_t checked_bytes_ = 0;  // Of the next table.
};

// The tables of a process that has ended, read from a live file, a checkpoint or a sealed capture
// in order to be sealed anew. They are read and not mapped, since the library does this in its
// host.
class LoadedTables {
 public:
  // The capture begins at `offset`. The result is null if it is damaged or incomplete, or has
  // another release's layout, of which a copy could lose something.
  static std::unique_ptr<LoadedTables> Load(const File& file, uint64_t offset);

  const Tables& tables() const { return tables_; }
  Process& process() const {
    return *reinterpret_cast<Process*>(tables_[Table::kProcess].starts[0]);
  }

 private:
  struct Source;
  bool LoadFrom(const Source& source);
  bool LoadTable(const Source& source, Table table, bool is_sealed);

  Tables tables_;
  std::array<TableEntry, kTableCount> directory_{};
  std::vector<Buffer> buffers_;
};

}  // namespace tfmon
