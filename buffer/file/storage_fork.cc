// Gives a forked child a capture of its own, in memory, at the parent's addresses.
#include <cstring>

#include "buffer/file/file_io.h"
#include "buffer/file/storage.h"

namespace tfmon {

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
  path_[0] = '\0';
  if (!is_private) return false;
  ForEachPiece([&](const Piece& piece) {
    if (piece.offset != 0) EntryOf(piece.table).chunk_offsets[piece.chunk] = 0;
  });
  EntryOf(Table::kEvents).count = 0;
  header->events_dropped = 0;
  header->limitations &= ~BitOf(Limitation::kFileIncomplete);
  return true;
}

}  // namespace tfmon
