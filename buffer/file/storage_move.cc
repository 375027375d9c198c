// Moves a capture from memory into its file, at the same addresses.
//
// The hot path takes no lock, so another thread's store can fall between the copy and the change of
// pages. A second view of the old pages shows such stores afterwards, and they are made again. That
// is exact because the thread cannot begin its next change until the move is over.
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "buffer/file/file_io.h"
#include "buffer/file/storage.h"

namespace tfmon {
namespace {

using Word [[gnu::may_alias]] = uint32_t;

// A word that is no longer as it was copied has had a still later store, which stands.
void RepeatLateStores(const std::byte* copied, const std::byte* old, std::byte* now, size_t bytes) {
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

int Storage::CheckMove(const char* absolute_path, bool has_other_threads) const {
  if (std::strlen(absolute_path) >= path_.size()) return ENAMETOOLONG;
  return has_other_threads ? CheckSecondView(reinterpret_cast<std::byte*>(first_pages_)) : 0;
}

int Storage::MoveToFile(int file, const char* absolute_path, bool has_other_threads) {
  const Lock lock(mutex_);
  struct stat64 status{};
  if (fstat64(file, &status) != 0) return errno;
  if (const int error = CheckMove(absolute_path, has_other_threads); error != 0) return error;
  const size_t bytes = ForEachPiece([](const Piece&) {});
  if (const int error = ReserveDisk(file, 0, bytes); error != 0) return error;
  std::byte* const mapped = MapShared(file, 0, bytes);
  if (mapped == nullptr) return errno;
  // The mapping holds this lock until the process dies or execs: it tells readers that it runs.
  flock(file, LOCK_EX | LOCK_NB);
  file_ = {status.st_dev, status.st_ino, bytes};
  MoveInto(mapped, absolute_path, has_other_threads);
  return 0;
}

int Storage::MoveToSpare(const FileOnDisk& spare, const char* absolute_path,
                         bool has_other_threads) {
  const Lock lock(mutex_);
  if (const int error = CheckMove(absolute_path, has_other_threads); error != 0) return error;
  const size_t bytes = ForEachPiece([](const Piece&) {});
  file_ = spare;
  if (bytes > spare.size || !HasRoomAt(absolute_path, bytes)) return kWithinReserve;
  std::byte* const mapped = MapAgain(spare.spare_page, bytes);
  if (mapped == nullptr) return errno;
  // The first page has its disk, and keeps its magic if this fails.
  if (const int error = ReserveMapped(mapped + PageBytes(), bytes - PageBytes()); error != 0) {
    SystemUnmap(mapped, bytes);
    return error;
  }
  MoveInto(mapped, absolute_path, has_other_threads);
  return 0;
}

void Storage::MoveInto(std::byte* mapped, const char* absolute_path, bool has_other_threads) {
  auto* const first_page = reinterpret_cast<std::byte*>(first_pages_);
  __atomic_fetch_and(&header->limitations, ~BitOf(Limitation::kFileIncomplete), __ATOMIC_RELAXED);
  ForEachPiece([&](const Piece& piece) {
    if (piece.offset != 0) EntryOf(piece.table).chunk_offsets[piece.chunk] = piece.offset;
  });
  const auto leave_in_memory = [&](const Piece& run) {
    Note(Limitation::kFileIncomplete);
    ForEachPiece([&](const Piece& piece) {
      if (piece.offset == 0 || piece.offset - run.offset >= run.bytes) return;
      EntryOf(piece.table).chunk_offsets[piece.chunk] = 0;
    });
    if (run.offset == 0) std::memcpy(mapped, first_page, sizeof(FirstPages));
    SystemUnmap(mapped + run.offset, run.bytes);
  };
  if (has_other_threads) {
    ForEachPiece([&](const Piece& piece) {
      // An item is written before it is counted.
      const size_t busy_bytes =
          std::min(piece.bytes, RoundUpToPages(piece.used_bytes + kLongestStride));
      if (MoveWhileInUse(piece.start, piece.bytes, busy_bytes, mapped + piece.offset)) return;
      leave_in_memory(piece);
    });
  } else {
    ForEachPiece([&](const Piece& piece) {
      std::memcpy(mapped + piece.offset, piece.start, piece.used_bytes);
    });
    ForEachRun([&](const Piece& run) {
      if (!MoveOver(mapped + run.offset, run.start, run.bytes)) leave_in_memory(run);
    });
  }
  std::memcpy(path_.data(), absolute_path, std::strlen(absolute_path) + 1);
  file_bytes_ = ForEachPiece([](const Piece&) {});
}

}  // namespace tfmon
