// The memory behind a capture: anonymous at first, and a shared file once there is one.
// No descriptor is kept, because the host may close and reuse it.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <array>
#include <climits>
#include <string>

#include "buffer/format/tables.h"
#include "buffer/os/pages.h"

namespace tfmon {

// A capture's file, or one made for it.
struct FileOnDisk {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  std::byte* spare_page = nullptr;  // The first, which is all that a spare file is held by.
};

class Storage : public Tables {
 public:
  // Maps the header and the first chunks. False if the kernel has no memory.
  bool Open();
  void Close();
  // The tables that Open leaves out, because their sizes are settings.
  bool OpenTable(Table table, uint64_t first_items);

  // Makes room for `count` items. False, with the limitation noted, if there is none.
  bool Reserve(Table table, uint64_t count) {
    return count <= Capacity(table) || Grow(table, count);
  }

  // Adds an item and returns its index, or -1. One writer a table at a time.
  template <Table kTable>
  int64_t Append(const ItemOf<kTable>& item) {
    const uint64_t index = Count(kTable);
    if (!Reserve(kTable, index + 1)) return -1;
    At<kTable>(index) = item;
    (*this)[kTable].MarkAt(index) = MarkOf(index);
    Store(EntryOf(kTable).count, index + 1, __ATOMIC_RELEASE);
    return static_cast<int64_t>(index);
  }

  // Adds items side by side, which `fill` writes. Returns the index of the first, or -1.
  template <Table kTable, class Fill>
  int64_t AppendRun(uint64_t count, Fill fill) {
    const Chunks& chunks = (*this)[kTable];
    uint64_t first = Count(kTable);
    while (chunks.ChunkOf(first) != chunks.ChunkOf(first + count - 1))
      first = chunks.FirstIndexOf(chunks.ChunkOf(first) + 1);
    if (!Reserve(kTable, first + count)) return -1;
    fill(&At<kTable>(first));
    Store(EntryOf(kTable).count, first + count, __ATOMIC_RELEASE);
    return static_cast<int64_t>(first);
  }

  TableEntry& EntryOf(Table table) const {
    return first_pages_->directory[static_cast<size_t>(table)];
  }

  // In the mapped file.
  size_t HeaderOffset() const {
    return reinterpret_cast<std::byte*>(header) - reinterpret_cast<std::byte*>(first_pages_);
  }

  void Note(Limitation limitation) const;
  bool HasNoted(Limitation limitation) const;

  // Each returns 0 or an errno. `file` is new and empty, and stays the caller's.
  // Puts the file under the same addresses. See Recorder::MoveToFile for what may run meanwhile.
  int MoveToFile(int file, const char* absolute_path, bool has_other_threads);
  int WriteSealedCopy(int file);
  bool IsInFile() const { return path_[0] != '\0'; }
  uint64_t file_bytes() const { return IsInFile() ? file_bytes_ : 0; }

  // For a process that is about to lose the right to open or create its file. The file gets a hole
  // at its end, into which a mapping can be extended without a descriptor.
  void ExtendFileAhead();
  int MakeSpare(int file, FileOnDisk& spare) const;
  int MoveToSpare(const FileOnDisk& spare, const char* absolute_path, bool has_other_threads);

  enum class Place : uint8_t { kThere, kElsewhere, kDeleted, kUnknown };
  // Whether the file is at `path`. Gives its present path too, if that is known.
  Place FindFile(const std::string& path, std::string& present);
  // Gives a file that was moved a second name.
  bool LinkFileAt(const std::string& path);

  // The copy is taken before the fork, since the parent goes on writing to its pages after it.
  // The child gets no events. It must not use the tables if AfterForkInChild returns false.
  void BeforeFork();
  void AfterForkInParent();
  bool AfterForkInChild();

  bool Owns(uintptr_t address) const;
  Mutex<LockRank::kStorage>& mutex() { return mutex_; }

 private:
  template <Table kTable>
  using FirstChunk = std::array<std::byte, SpecOf(kTable).first_items * SpecOf(kTable).stride>;

  // Every invoke changes the process, its model and their axes. The disk gets one page for them.
  // The directory is last, so that each page has a part whose damage is noticed.
  struct FirstPages {
    Preamble preamble;
    FirstChunk<Table::kModels> models;
    FirstChunk<Table::kAxes> axes;
    alignas(64) Header header;
    std::array<TableEntry, kTableCount> directory;
  };
  static constexpr size_t kHeaderEnd = sizeof(FirstPages) - sizeof(FirstPages::directory);
  static_assert(kHeaderEnd - sizeof(Header) + sizeof(Process) <= kLongestStride);
  static_assert(kHeaderEnd + offsetof(TableEntry, chunk_offsets) <= 2 * kLongestStride);
  static constexpr bool StartsInFirstPages(Table table) {
    return SpecOf(table).kind == TableKind::kInHeader || table == Table::kModels ||
           table == Table::kAxes;
  }
  static_assert(SpecOf(Table::kBreakdowns).first_items == 2 * kKeptBreakdowns.size());

  // The first pages, or one chunk.
  struct Piece {
    std::byte* start;
    size_t bytes;  // Whole pages.
    size_t used_bytes;
    size_t offset;  // With all pieces laid end to end.
    Table table;
    size_t chunk;
  };
  template <class Visit>
  size_t ForEachPiece(Visit visit) const;
  // Joins the pieces that lie side by side in memory too, so that one system call serves them.
  template <class Visit>
  void ForEachRun(Visit visit) const;
  bool Grow(Table table, uint64_t count);
  bool AddChunk(Table table);
  std::byte* MapNextInFile(size_t bytes);
  int OpenAt(const char* path, int flags) const;
  Place FollowFile();
  bool HasRoomAt(const char* path, size_t bytes) const;
  int CheckMove(const char* absolute_path, bool has_other_threads) const;
  void MoveInto(std::byte* mapped, const char* absolute_path, bool has_other_threads);

  Mutex<LockRank::kStorage> mutex_;
  FirstPages* first_pages_ = nullptr;
  std::array<char, PATH_MAX> path_{};
  FileOnDisk file_;
  uint64_t file_bytes_ = 0;  // Those in use.
  std::byte* fork_copy_ = nullptr;
  size_t fork_copy_bytes_ = 0;
};

template <class Visit>
size_t Storage::ForEachPiece(Visit visit) const {
  size_t offset = RoundUpToPages(sizeof(FirstPages));
  visit(Piece{reinterpret_cast<std::byte*>(first_pages_), offset, sizeof(FirstPages), 0, {}, 0});
  for (const Table table : kAllTables) {
    const Chunks& own = (*this)[table];
    const uint64_t count = Count(table);
    for (size_t chunk = StartsInFirstPages(table) ? 1 : 0;
         own.FirstIndexOf(chunk) < Capacity(table); ++chunk) {
      const uint64_t used =
          std::min(count - std::min(count, own.FirstIndexOf(chunk)), own.ItemsIn(chunk));
      const size_t bytes = RoundUpToPages(own.ItemsIn(chunk) * own.stride);
      visit(Piece{own.starts[chunk], bytes, static_cast<size_t>(used * own.stride), offset, table,
                  chunk});
      offset += bytes;
    }
  }
  return offset;
}

template <class Visit>
void Storage::ForEachRun(Visit visit) const {
  Piece run{};
  ForEachPiece([&](const Piece& piece) {
    if (run.start + run.bytes == piece.start) {
      run.bytes += piece.bytes;
      return;
    }
    if (run.bytes != 0) visit(run);
    run = piece;
  });
  visit(run);
}

}  // namespace tfmon
