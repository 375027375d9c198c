#include "buffer/file/storage.h"

#include <cerrno>
#include <csignal>
#include <cstring>

namespace tfmon {
namespace {

// A table's pages are reserved ahead of need by half of what it has, within these bounds. The upper
// one keeps a step short, since it runs inside malloc.
constexpr uint64_t kLeastBytesAhead = 16 << 10;
constexpr uint64_t kMostBytesAhead = 128 << 10;

class BlockedSignals {
 public:
  explicit BlockedSignals(bool is_needed) {
    sigset_t all;
    is_blocking_ =
        is_needed && sigfillset(&all) == 0 && pthread_sigmask(SIG_BLOCK, &all, &before_) == 0;
  }
  ~BlockedSignals() {
    if (is_blocking_) pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

 private:
  sigset_t before_{};
  bool is_blocking_ = false;
};

bool IsInHeader(Table table) { return SpecOf(table).kind == TableKind::kInHeader; }

// The hot path takes no lock, so during a move another thread's store can fall between the copy and
// the change of pages. A second view of the old pages shows such stores afterwards, and they are
// made again. That is exact because the thread cannot begin its next change until the move is over.
// A word that is no longer as it was copied has had a still later store, which stands.
void RepeatLateStores(const std::byte* copied, const std::byte* old, std::byte* now, size_t bytes) {
  using Word [[gnu::may_alias]] = uint32_t;
  for (size_t at = 0; at < bytes; at += sizeof(Word)) {
    uint32_t before = *reinterpret_cast<const Word*>(copied + at);
    const uint32_t late =
        __atomic_load_n(reinterpret_cast<const Word*>(old + at), __ATOMIC_RELAXED);
    if (late == before) continue;
    __atomic_compare_exchange_n(reinterpret_cast<Word*>(now + at), &before, late, false,
                                __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  }
}

// Only the first `busy_bytes`, whole pages, hold anything or may be written meanwhile.
bool MoveWhileInUse(std::byte* start, size_t bytes, size_t busy_bytes, std::byte* in_file) {
  if (busy_bytes == 0) return MoveOver(in_file, start, bytes);
  std::byte* const old = MapAgain(start, busy_bytes);
  auto* const copied = static_cast<std::byte*>(MapOwnPages(busy_bytes));
  bool is_moved = old != nullptr && copied != nullptr;
  if (is_moved) {
    std::memcpy(copied, start, busy_bytes);
    std::memcpy(in_file, copied, busy_bytes);
    is_moved = MoveOver(in_file, start, bytes);
  }
  if (is_moved) RepeatLateStores(copied, old, start, busy_bytes);
  if (old != nullptr) SystemUnmap(old, busy_bytes);
  if (copied != nullptr) SystemUnmap(copied, busy_bytes);
  return is_moved;
}

int CheckSecondView(std::byte* start) {
  std::byte* const view = MapAgain(start, PageBytes());
  if (view == nullptr) return errno;
  SystemUnmap(view, PageBytes());
  return 0;
}

}  // namespace

template <class Visit>
size_t Storage::ForEachPiece(Visit visit) const {
  size_t offset = RoundUpToPages(sizeof(FirstPages));
  visit(Piece{reinterpret_cast<std::byte*>(first_pages_), offset, sizeof(FirstPages), 0, {}, 0});
  for (const Table table : kAllTables) {
    if (IsInHeader(table)) continue;
    const Chunks& own = (*this)[table];
    const uint64_t count = Count(table);
    for (size_t chunk = 0; own.FirstIndexOf(chunk) < Capacity(table); ++chunk) {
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

// One mapping, in the file's order, since each one costs system calls now and at the move.
bool Storage::Open() {
  static_assert(alignof(Header) <= kHeaderOffset);
  const auto first_chunk_bytes = [](Table table) {
    return IsInHeader(table) ? 0 : RoundUpToPages(SpecOf(table).first_items * SpecOf(table).stride);
  };
  size_t bytes = RoundUpToPages(sizeof(FirstPages));
  for (const Table table : kAllTables) bytes += first_chunk_bytes(table);
  std::byte* const start = MapCapturePages(bytes);
  if (start == nullptr) return false;
  first_pages_ = reinterpret_cast<FirstPages*>(start);
  const auto offset_of = [&](const void* part) {
    return static_cast<uint64_t>(static_cast<const std::byte*>(part) - start);
  };
  first_pages_->preamble = {.magic = kMagic,
                            .format_version = kFormatVersion,
                            .preamble_bytes = sizeof(Preamble),
                            .directory_offset = offset_of(&first_pages_->directory),
                            .table_count = kTableCount,
                            .entry_bytes = sizeof(TableEntry)};
  format_version = kFormatVersion;
  header = &first_pages_->header;
  header->stack_min_bytes = kUnknown;

  std::byte* next = start + RoundUpToPages(sizeof(FirstPages));
  for (const Table table : kAllTables) {
    const TableSpec& spec = SpecOf(table);
    EntryOf(table) = {.name = spec.name,
                      .item_bytes = spec.item_bytes,
                      .stride = spec.stride,
                      .first_chunk_items = spec.first_items};
    (*this)[table] = {.first_items = spec.first_items,
                      .capacity = spec.first_items,
                      .count = &EntryOf(table).count,
                      .item_bytes = spec.item_bytes,
                      .stride = spec.stride,
                      .starts = {next}};
    reserved_[static_cast<size_t>(table)] = spec.first_items;
    next += first_chunk_bytes(table);
  }
  const auto place_in_header = [&](Table table, void* items) {
    (*this)[table].starts[0] = static_cast<std::byte*>(items);
    EntryOf(table).chunk_offsets[0] = offset_of(items);
    EntryOf(table).count = SpecOf(table).first_items;
  };
  static_assert(SpecOf(Table::kBreakdowns).first_items == 2 * kKeptBreakdowns.size());
  place_in_header(Table::kProcess, static_cast<Process*>(header));
  place_in_header(Table::kBreakdowns, &(header->*kKeptBreakdowns[0]));
  return true;
}

void Storage::Close() {
  ForEachPiece([](const Piece& piece) {
    if (piece.offset != 0) SystemUnmap(piece.start, piece.bytes);
  });
  SystemUnmap(first_pages_, sizeof(FirstPages));
  static_cast<Tables&>(*this) = {};
  reserved_ = {};
  live_file_.Forget();
}

bool Storage::OpenTable(Table table, uint64_t first_items) {
  const Lock lock(mutex_);
  (*this)[table].first_items = EntryOf(table).first_chunk_items = first_items;
  return AddChunk(table);
}

void Storage::Note(Limitation limitation) const {
  if (HasNoted(limitation)) return;
  __atomic_fetch_or(&header->limitations, BitOf(limitation), __ATOMIC_RELAXED);
}

bool Storage::HasNoted(Limitation limitation) const {
  return (Load(header->limitations) & BitOf(limitation)) != 0;
}

uint64_t Storage::UsedBytes() const {
  uint64_t bytes = 0;
  ForEachPiece([&](const Piece& piece) { bytes += piece.used_bytes; });
  return bytes;
}

bool Storage::Owns(uintptr_t address) const {
  bool is_owned = false;
  ForEachPiece([&](const Piece& piece) {
    is_owned = is_owned || address - reinterpret_cast<uintptr_t>(piece.start) < piece.bytes;
  });
  return is_owned;
}

// Growth.

bool Storage::Grow(Table table, uint64_t count) {
  // Tables grow inside malloc, which must neither become a cancellation point nor change errno.
  const NoCancellation no_cancellation;
  const int saved_errno = errno;
  // A span begins without the mark that keeps a signal handler's malloc from taking this lock too.
  const BlockedSignals blocked_signals(table == Table::kEvents);
  const Lock lock(mutex_);
  const uint64_t& reserved = reserved_[static_cast<size_t>(table)];
  bool has_room = true;
  while (has_room && count > reserved)
    has_room = (reserved < Capacity(table) || AddChunk(table)) && ReserveInChunk(table, count);
  // A full event buffer is reported as lost events, and threads manage without a slot.
  if (!has_room && table != Table::kEvents && table != Table::kThreads && table != Table::kPending)
    Note(Limitation::kTablesFull);
  errno = saved_errno;
  return has_room;
}

bool Storage::AddChunk(Table table) {
  Chunks& own = (*this)[table];
  const size_t chunk = own.ChunkOf(own.capacity);
  const uint64_t capacity = own.capacity + own.ItemsIn(chunk);
  const uint64_t item_bytes = own.ItemsIn(chunk) * own.stride;
  if (chunk == kMaxChunks || capacity > SpecOf(table).max_items || item_bytes > SIZE_MAX / 2) {
    return false;
  }
  const size_t bytes = RoundUpToPages(item_bytes);
  auto& offsets = EntryOf(table).chunk_offsets;
  // A reader stops at the first chunk that the file lacks.
  const bool is_for_file = live_file_.IsMapped() && (chunk == 0 || offsets[chunk - 1] != 0);
  std::byte* start = is_for_file ? live_file_.Extend(reinterpret_cast<std::byte*>(first_pages_),
                                                     bytes, offsets[chunk])
                                 : nullptr;
  if (start == nullptr) {
    start = MapCapturePages(bytes);
    if (start == nullptr) return false;
    if (live_file_.IsMapped()) LeaveOutOfFile(table, chunk);
  }
  own.starts[chunk] = start;
  Store(own.capacity, capacity, __ATOMIC_RELEASE);
  return true;
}

// Reserves pages towards `count` items, in the chunk of the first item that has none. If the tmpfs
// refuses them, anonymous memory takes the place of the rest of the chunk.
bool Storage::ReserveInChunk(Table table, uint64_t count) {
  uint64_t& reserved = reserved_[static_cast<size_t>(table)];
  const Chunks& own = (*this)[table];
  const size_t chunk = own.ChunkOf(reserved);
  const uint64_t first = own.FirstIndexOf(chunk);
  uint64_t items = own.ItemsIn(chunk);
  if (EntryOf(table).chunk_offsets[chunk] != 0) {
    const size_t begin = RoundUpToPages((reserved - first) * own.stride);
    const size_t chunk_end = RoundUpToPages(items * own.stride);
    const uint64_t ahead = std::clamp(reserved * own.stride / 2, kLeastBytesAhead, kMostBytesAhead);
    const size_t end = RoundUpToPages(
        std::min<uint64_t>(std::max((count - first) * own.stride, begin + ahead), chunk_end));
    const auto use = table == Table::kEvents ? LiveFile::Use::kTimeline : LiveFile::Use::kCounts;
    if (live_file_.Reserve(own.starts[chunk] + begin, end - begin, use) == 0) {
      items = std::min<uint64_t>(items, end / own.stride);
    } else {
      std::byte* const rest = MapCapturePages(chunk_end - begin);
      if (rest == nullptr) return false;
      if (!MoveOver(rest, own.starts[chunk] + begin, chunk_end - begin)) {
        SystemUnmap(rest, chunk_end - begin);
        return false;
      }
      has_split_chunk_ = true;
      LeaveOutOfFile(table, chunk);
    }
  }
  Store(reserved, first + items, __ATOMIC_RELEASE);
  return true;
}

// Events that the live file lacks read as lost. Without any other item its counts are not whole,
// and a reader turns to the checkpoints.
void Storage::LeaveOutOfFile(Table table, size_t chunk) {
  if (table != Table::kEvents) Note(Limitation::kFileIncomplete);
  KeepOrder();
  EntryOf(table).chunk_offsets[chunk] = 0;
}

// The move into a live file.

// Settles, for each table, how many items the new file will have pages for. No thread can write
// beyond those afterwards without waiting for the lock.
Storage::ItemCounts Storage::NarrowReservations(bool has_other_threads) {
  const ItemCounts before = reserved_;
  for (const Table table : kAllTables) {
    if (IsInHeader(table)) continue;
    uint64_t& reserved = reserved_[static_cast<size_t>(table)];
    Store(reserved, 0, __ATOMIC_SEQ_CST);
    // An item is written before it is counted, and some threads may be about to write theirs.
    const uint64_t margin = has_other_threads ? kLongestStride / SpecOf(table).stride : 0;
    const uint64_t limit = before[static_cast<size_t>(table)];
    const uint64_t items = std::min(Count(table) + margin, limit);
    if (items == 0) continue;
    // The rest of the last item's page comes with it.
    const Chunks& own = (*this)[table];
    const size_t chunk = own.ChunkOf(items - 1);
    const uint64_t first = own.FirstIndexOf(chunk);
    const uint64_t in_pages = RoundUpToPages((items - first) * own.stride) / own.stride;
    Store(reserved, std::min(first + std::min(in_pages, own.ItemsIn(chunk)), limit));
  }
  return before;
}

size_t Storage::ReservedBytesOf(const Piece& piece) const {
  if (piece.offset == 0) return piece.bytes;
  const Chunks& own = (*this)[piece.table];
  const uint64_t reserved = reserved_[static_cast<size_t>(piece.table)];
  const uint64_t items = reserved - std::min(reserved, own.FirstIndexOf(piece.chunk));
  return RoundUpToPages(std::min(items, own.ItemsIn(piece.chunk)) * own.stride);
}

int Storage::MoveToLiveFile(const std::string& path, const DiskSpace& space,
                            bool has_other_threads) {
  const Lock lock(mutex_);
  if (has_other_threads) {
    // A second view shows the pages of only one mapping.
    if (has_split_chunk_) return kShareUsedUp;
    if (const int error = CheckSecondView(reinterpret_cast<std::byte*>(first_pages_))) return error;
  }
  const ItemCounts reserved_before = NarrowReservations(has_other_threads);
  size_t first_bytes = 0;
  const size_t bytes =
      ForEachPiece([&](const Piece& piece) { first_bytes += ReservedBytesOf(piece); });
  LiveFile created;
  File file;
  std::byte* mapping = nullptr;
  int error = created.Create(path, space, bytes, first_bytes, file, mapping);
  // A write reserves its pages, or fails. The first pages come last, since they make it a capture.
  ForEachPiece([&](const Piece& piece) {
    if (error == 0 && piece.offset != 0)
      error = file.Write(piece.start, ReservedBytesOf(piece), piece.offset);
  });
  if (error == 0) error = file.Write(first_pages_, RoundUpToPages(sizeof(FirstPages)), 0);
  if (error != 0) {
    if (mapping != nullptr) SystemUnmap(mapping, bytes);
    created.Remove();
    for (size_t index = 0; index < kTableCount; ++index)
      Store(reserved_[index], reserved_before[index]);
    return error;
  }
  live_file_ = created;
  MoveInto(mapping, has_other_threads);
  return 0;
}

void Storage::MoveInto(std::byte* mapping, bool has_other_threads) {
  auto& in_file = *reinterpret_cast<FirstPages*>(mapping);
  const auto mark_as_in_file = [&](FirstPages& pages) {
    __atomic_fetch_and(&pages.header.limitations, ~BitOf(Limitation::kFileIncomplete),
                       __ATOMIC_RELAXED);
    ForEachPiece([&](const Piece& piece) {
      if (piece.offset == 0) return;
      pages.directory[static_cast<size_t>(piece.table)].chunk_offsets[piece.chunk] = piece.offset;
    });
  };
  mark_as_in_file(*first_pages_);
  if (!has_other_threads) mark_as_in_file(in_file);
  has_split_chunk_ = false;
  // After a failure the file is worthless, but the pieces that have moved work as well as any.
  const auto give_up = [&](const Piece& run) {
    Note(Limitation::kFileIncomplete);
    if (run.offset == 0) in_file.header.limitations |= BitOf(Limitation::kFileIncomplete);
    SystemUnmap(mapping + run.offset, run.bytes);
  };
  if (has_other_threads) {
    ForEachPiece([&](const Piece& piece) {
      if (!MoveWhileInUse(piece.start, piece.bytes, ReservedBytesOf(piece), mapping + piece.offset))
        give_up(piece);
    });
  } else {
    ForEachRun([&](const Piece& run) {
      if (!MoveOver(mapping + run.offset, run.start, run.bytes)) give_up(run);
    });
  }
}

// A forked child gets tables of its own, in memory, at the parent's addresses.

void Storage::BeforeFork() {
  fork_copy_bytes_ = ForEachPiece([](const Piece&) {});
  fork_copy_ = MapCapturePages(fork_copy_bytes_);
  if (fork_copy_ == nullptr) return;
  ForEachPiece([&](const Piece& piece) {
    if (piece.table == Table::kEvents) return;
    std::memcpy(fork_copy_ + piece.offset, piece.start, piece.used_bytes);
  });
}

void Storage::AfterForkInParent() {
  if (fork_copy_ != nullptr) SystemUnmap(fork_copy_, fork_copy_bytes_);
  fork_copy_ = nullptr;
}

bool Storage::AfterForkInChild() {
  bool is_private = fork_copy_ != nullptr;
  ForEachRun([&](const Piece& run) {
    if (fork_copy_ == nullptr) return;
    is_private = MoveOver(fork_copy_ + run.offset, run.start, run.bytes) && is_private;
  });
  fork_copy_ = nullptr;
  live_file_.Forget();
  has_split_chunk_ = false;
  if (!is_private) return false;
  ForEachPiece([&](const Piece& piece) {
    if (piece.offset != 0) EntryOf(piece.table).chunk_offsets[piece.chunk] = 0;
  });
  trailer() = {};
  EntryOf(Table::kEvents).count = 0;
  header->events_dropped = 0;
  header->limitations &= ~BitOf(Limitation::kFileIncomplete);
  return true;
}

}  // namespace tfmon
