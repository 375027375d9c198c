// The memory that holds a process's tables. It is anonymous at first, and a live file is later
// moved under the same addresses, so a pointer to an item stays good for the life of the process.
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "buffer/file/live_file.h"
#include "buffer/format/tables.h"
#include "buffer/os/pages.h"

namespace tfmon {

// All zeros is its state before Open.
class Storage : public Tables {
 public:
  // Maps the header and the first chunks. False if the kernel has no memory.
  bool Open();
  void Close();
  // Opens a table that Open leaves out, because its size is a setting.
  bool OpenTable(Table table, uint64_t first_items);

  // Makes the first `count` items safe to write, which being below the capacity does not. False,
  // with the limitation noted, if there is no room.
  bool Reserve(Table table, uint64_t count) {
    return count <= Load(reserved_[static_cast<size_t>(table)], __ATOMIC_ACQUIRE) ||
           Grow(table, count);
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

  void Note(Limitation limitation) const;
  bool HasNoted(Limitation limitation) const;

  // Moves the tables into a new live file. Each other thread may finish one change meanwhile, but
  // must not begin another. `space` is that of the file's folder.
  int MoveToLiveFile(const std::string& path, const DiskSpace& space, bool has_other_threads);
  // The caller holds mutex() to change the file.
  LiveFile& live_file() { return live_file_; }
  const Preamble& preamble() const { return first_pages_->preamble; }
  LiveTrailer& trailer() const { return first_pages_->trailer; }
  static constexpr size_t HeaderOffset() { return kHeaderOffset; }
  // The bytes that a move would copy.
  uint64_t UsedBytes() const;

  // The copy is taken before the fork, since the parent goes on writing to its pages after it.
  // The child gets no events. It must not use the tables if AfterForkInChild returns false.
  void BeforeFork();
  void AfterForkInParent();
  bool AfterForkInChild();

  bool Owns(uintptr_t address) const;
  Mutex<LockRank::kStorage>& mutex() { return mutex_; }

 private:
  // The directory follows the header, so that each page has a part whose damage is noticed.
  struct FirstPages {
    Preamble preamble;
    Header header;
    std::array<TableEntry, kTableCount> directory;
    LiveTrailer trailer;
  };
  static constexpr size_t kHeaderOffset = sizeof(Preamble);

  // The first pages, or one chunk of a table.
  struct Piece {
    std::byte* start;
    size_t bytes;  // Whole pages.
    size_t used_bytes;
    size_t offset;  // With all pieces laid end to end.
    Table table;
    size_t chunk;
  };
  // Returns the sum of the pieces' bytes.
  template <class Visit>
  size_t ForEachPiece(Visit visit) const;
  // Joins the pieces that lie side by side in memory too, so that one system call serves them.
  template <class Visit>
  void ForEachRun(Visit visit) const;

  bool Grow(Table table, uint64_t count);
  bool AddChunk(Table table);
  bool ReserveInChunk(Table table, uint64_t count);
  void LeaveOutOfFile(Table table, size_t chunk);
  using ItemCounts = std::array<uint64_t, kTableCount>;
  ItemCounts NarrowReservations(bool has_other_threads);
  size_t ReservedBytesOf(const Piece& piece) const;
  void MoveInto(std::byte* mapping, bool has_other_threads);

  Mutex<LockRank::kStorage> mutex_;
  FirstPages* first_pages_ = nullptr;
  ItemCounts reserved_{};  // The items whose pages are safe to write.
  LiveFile live_file_;
  bool has_split_chunk_ = false;  // A chunk begins in the live file and ends in anonymous memory.
  std::byte* fork_copy_ = nullptr;
  size_t fork_copy_bytes_ = 0;
};

}  // namespace tfmon
