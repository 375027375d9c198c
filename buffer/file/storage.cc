// Opens a capture's tables and lets them grow, in memory or in the file.
#include "buffer/file/storage.h"

#include <algorithm>

#include "buffer/file/file_io.h"
#include "buffer/file/sealing.h"

namespace tfmon {

// One mapping, in the file's order, since each one costs system calls now and at the move.
bool Storage::Open() {
  const auto first_chunk_bytes = [](Table table) {
    const TableSpec& spec = SpecOf(table);
    return StartsInFirstPages(table) ? 0 : RoundUpToPages(spec.first_items * spec.stride);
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
    next += first_chunk_bytes(table);
  }
  const auto place_in_first_pages = [&](Table table, void* items) {
    (*this)[table].starts[0] = static_cast<std::byte*>(items);
    EntryOf(table).chunk_offsets[0] = offset_of(items);
    if (SpecOf(table).kind == TableKind::kInHeader)
      EntryOf(table).count = SpecOf(table).first_items;
  };
  place_in_first_pages(Table::kModels, &first_pages_->models);
  place_in_first_pages(Table::kAxes, &first_pages_->axes);
  place_in_first_pages(Table::kProcess, static_cast<Process*>(header));
  place_in_first_pages(Table::kBreakdowns, &(header->*kKeptBreakdowns[0]));
  return true;
}

void Storage::Close() {
  ForEachPiece([](const Piece& piece) {
    if (piece.offset != 0) SystemUnmap(piece.start, piece.bytes);
  });
  SystemUnmap(first_pages_, sizeof(FirstPages));
  static_cast<Tables&>(*this) = {};
  path_[0] = '\0';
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

bool Storage::Grow(Table table, uint64_t count) {
  const Lock lock(mutex_);
  while (count > Capacity(table)) {
    if (AddChunk(table)) continue;
    // A full event buffer is reported as lost events, and threads manage without a slot.
    if (table != Table::kEvents && table != Table::kThreads && table != Table::kPending)
      Note(Limitation::kTablesFull);
    return false;
  }
  return true;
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
  std::byte* start = IsInFile() ? MapNextInFile(bytes) : nullptr;
  if (start != nullptr) {
    EntryOf(table).chunk_offsets[chunk] = file_bytes_;
    file_bytes_ += bytes;
  } else {
    // Events are not worth the host's RAM when the disk has refused them.
    if (IsInFile() && table == Table::kEvents) return false;
    start = MapCapturePages(bytes);
    if (start == nullptr) return false;
    if (IsInFile()) Note(Limitation::kFileIncomplete);
  }
  own.starts[chunk] = start;
  Store(own.capacity, capacity, __ATOMIC_RELEASE);
  return true;
}

int Storage::WriteSealedCopy(int file) {
  const Lock lock(mutex_);
  return WriteSealed(*this, *header, file, file_bytes());
}

bool Storage::Owns(uintptr_t address) const {
  bool is_owned = false;
  ForEachPiece([&](const Piece& piece) {
    is_owned = is_owned || address - reinterpret_cast<uintptr_t>(piece.start) < piece.bytes;
  });
  return is_owned;
}

}  // namespace tfmon
