#include "buffer/file/sealing.h"

#include <cerrno>
#include <cstring>
#include <new>

#include "buffer/file/file_io.h"
#include "buffer/format/checksum.h"
#include "buffer/format/packing.h"
#include "buffer/os/pages.h"

namespace tfmon {
namespace {

constexpr uint64_t kTableAlignment = 64;

template <size_t kTables>
struct Front {
  Preamble preamble;
  std::array<TableEntry, kTables> directory;

  void Begin() {
    preamble = {.magic = kMagic,
                .format_version = kFormatVersion,
                .preamble_bytes = sizeof(Preamble),
                .directory_offset = sizeof(Preamble),
                .table_count = kTables,
                .entry_bytes = sizeof(TableEntry),
                .is_sealed = 1};
  }
  void End() { preamble.checksum = Checksum(0, this, sizeof *this); }
};

// In pages of its own: the thread's stack may be tiny.
struct Workspace {
  Front<kTableCount> front;
  Front<2> packed_front;
  Process process;
  std::array<uint64_t, 8192> batch;
};

// The file, or memory if the capture is to be packed first.
struct Destination {
  int file;
  std::byte* memory = nullptr;

  int Write(const void* data, size_t bytes, uint64_t offset) const {
    if (memory == nullptr) return WriteAt(file, data, bytes, offset);
    std::memcpy(memory + offset, data, bytes);
    return 0;
  }
};

uint64_t Aligned(uint64_t offset) { return (offset + kTableAlignment - 1) & -kTableAlignment; }

// Word by word and in order, so that no count is torn. A ring's item that was rewritten meanwhile
// is left invalid.
void CopyItem(const std::byte* item, const TableSpec& spec, uint64_t* copy) {
  using Word [[gnu::may_alias]] = uint64_t;
  const auto* words = reinterpret_cast<const Word*>(item);
  for (size_t word = 0; word < spec.stride / sizeof(Word); ++word) {
    copy[word] = __atomic_load_n(&words[word], __ATOMIC_ACQUIRE);
  }
  if (spec.kind == TableKind::kRing && __atomic_load_n(words, __ATOMIC_ACQUIRE) != copy[0]) {
    copy[0] = 0;
  }
}

uint64_t StoredItems(const TableEntry& entry) {
  return std::min(entry.count, entry.first_chunk_items);
}

int WriteTable(const Destination& to, const Chunks& table, const TableSpec& spec, TableEntry& entry,
               Workspace& work) {
  for (uint64_t first = 0; first < StoredItems(entry);) {
    const size_t chunk = table.ChunkOf(first);
    const size_t items =
        std::min({StoredItems(entry) - first, table.FirstIndexOf(chunk + 1) - first,
                  uint64_t{sizeof work.batch / spec.stride}});
    const std::byte* start = table.PlaceOf(first);
    if (spec.kind == TableKind::kBytes) {
      std::memcpy(work.batch.data(), start, items);
    } else {
      for (size_t at = 0; at < items * spec.stride; at += spec.stride) {
        CopyItem(start + at, spec, &work.batch[at / sizeof(uint64_t)]);
      }
    }
    entry.checksum = Checksum(entry.checksum, work.batch.data(), items * spec.stride);
    const uint64_t offset = entry.chunk_offsets[0] + first * spec.stride;
    if (const int error = to.Write(work.batch.data(), items * spec.stride, offset)) return error;
    first += items;
  }
  return 0;
}

// Returns the file's size. Each table is one chunk, which ends after its last item.
uint64_t LayOut(const Tables& tables, Workspace& work) {
  work.front.Begin();
  uint64_t end = sizeof work.front;
  for (const Table table : kAllTables) {
    const TableSpec& spec = SpecOf(table);
    TableEntry& entry = work.front.directory[static_cast<size_t>(table)];
    entry = {.name = spec.name,
             .item_bytes = spec.item_bytes,
             .stride = spec.stride,
             .first_chunk_items = tables.Capacity(table),
             .count = tables.Count(table)};
    if (StoredItems(entry) == 0) continue;
    entry.chunk_offsets[0] = Aligned(end);
    end = entry.chunk_offsets[0] + StoredItems(entry) * spec.stride;
  }
  return end;
}

int WritePlain(const Tables& tables, const Destination& to, Workspace& work) {
  for (const Table table : kAllTables) {
    Chunks chunks = tables[table];
    if (table == Table::kProcess) chunks.starts[0] = reinterpret_cast<std::byte*>(&work.process);
    TableEntry& entry = work.front.directory[static_cast<size_t>(table)];
    if (const int error = WriteTable(to, chunks, SpecOf(table), entry, work)) return error;
  }
  work.front.End();
  return to.Write(&work.front, sizeof work.front, 0);
}

// The process's record stays plain as well, so that a folder can be sorted without unpacking it.
int WritePacked(std::span<const std::byte> packed, int file, uint64_t freed, Workspace& work) {
  auto& front = work.packed_front;
  auto& [process, rest] = front.directory;
  front.Begin();
  process = work.front.directory[static_cast<size_t>(Table::kProcess)];
  process.chunk_offsets[0] = Aligned(sizeof front);
  rest = {.name = kPackedTable,
          .item_bytes = 1,
          .stride = 1,
          .checksum = Checksum(0, packed.data(), packed.size()),
          .first_chunk_items = packed.size(),
          .count = packed.size(),
          .chunk_offsets = {Aligned(process.chunk_offsets[0] + sizeof(Process))}};
  front.End();
  int error = CheckRoom(file, 0, rest.chunk_offsets[0] + packed.size(), freed);
  if (error == 0) error = WriteAt(file, &work.process, sizeof(Process), process.chunk_offsets[0]);
  if (error == 0) error = WriteAt(file, packed.data(), packed.size(), rest.chunk_offsets[0]);
  return error != 0 ? error : WriteAt(file, &front, sizeof front, 0);
}

int WritePlainOrPacked(const Tables& tables, int file, uint64_t freed, Workspace& work) {
  const uint64_t bytes = LayOut(tables, work);
  const auto padded = static_cast<size_t>((bytes + 7) & ~uint64_t{7});
  const bool is_to_pack = bytes >= kLeastPackedBytes && bytes <= kMostPackedBytes;
  auto* const plain = static_cast<std::byte*>(is_to_pack ? MapOwnPages(2 * padded) : nullptr);
  const int lack_of_room = CheckRoom(file, 0, bytes, freed);
  if (plain == nullptr) return lack_of_room != 0 ? lack_of_room : WritePlain(tables, {file}, work);

  std::byte* const packed = plain + padded;
  WritePlain(tables, {file, plain}, work);
  const size_t used =
      PackCapture({reinterpret_cast<const uint64_t*>(plain), padded / 8}, {packed, padded});
  const int error = used != 0           ? WritePacked({packed, used}, file, freed, work)
                    : lack_of_room != 0 ? lack_of_room
                                        : WriteAt(file, plain, bytes, 0);
  SystemUnmap(plain, 2 * padded);
  return error;
}

}  // namespace

int WriteSealed(const Tables& tables, const Process& process, int file, uint64_t freed_bytes) {
  void* pages = MapOwnPages(sizeof(Workspace));
  if (pages == nullptr) return ENOMEM;
  Workspace& work = *new (pages) Workspace;
  work.process = process;
  // The copy has the chunks that the mapped file lacks.
  work.process.limitations &= ~BitOf(Limitation::kFileIncomplete);
  const int error = WritePlainOrPacked(tables, file, freed_bytes, work);
  SystemUnmap(pages, sizeof(Workspace));
  return error;
}

}  // namespace tfmon
