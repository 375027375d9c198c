// Reads a capture's preamble and directory, and checks a sealed one's checksums.
#include "report/read/find_tables.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "buffer/format/checksum.h"
#include "buffer/format/packing.h"

namespace tfmon::report {
namespace {

class Finder {
 public:
  explicit Finder(std::span<const std::byte> bytes)
      : start_(const_cast<std::byte*>(bytes.data())), size_(bytes.size()), unclaimed_(size_) {}

  FoundTables FindListed(uint64_t header_bytes, const std::map<Table, FoundEntry>& entries) {
    first_offset_ = header_bytes;
    for (const auto& [table, entry] : entries) Add(table, entry);
    return found_;
  }

  FoundTables Find(const Preamble& preamble) {
    CheckPreamble(preamble);
    found_.tables.format_version = preamble.format_version;
    found_.is_sealed = preamble.is_sealed != 0;
    first_offset_ = preamble.preamble_bytes;
    for (uint64_t index = 0; index < preamble.table_count; ++index) {
      auto& stored = *reinterpret_cast<TableEntry*>(start_ + preamble.directory_offset +
                                                    index * preamble.entry_bytes);
      AddIfKnown({stored, &stored.count});
    }
    if (!found_.packed.empty()) return found_;
    for (const Table table : kAllTables)
      Expect(found_.tables.Has(table) || !IsInEveryCapture(table));
    if (found_.tables.Available(Table::kProcess) == 0) throw CaptureError(CaptureError::kDamaged);
    return found_;
  }

 private:
  void Expect(bool is_valid) { found_.is_damaged = found_.is_damaged || !is_valid; }

  void CheckPreamble(Preamble preamble) {
    if (preamble.preamble_bytes < sizeof preamble || preamble.entry_bytes < sizeof(TableEntry) ||
        preamble.entry_bytes % 8 != 0 || preamble.directory_offset % 8 != 0 ||
        preamble.directory_offset < preamble.preamble_bytes) {
      throw CaptureError(CaptureError::kDamaged);
    }
    const uint64_t directory_bytes = uint64_t{preamble.table_count} * preamble.entry_bytes;
    if (preamble.directory_offset > size_ || directory_bytes > size_ - preamble.directory_offset) {
      throw CaptureError(CaptureError::kTruncated);
    }
    const uint32_t stored = std::exchange(preamble.checksum, 0);
    if (preamble.is_sealed == 0) return Expect(stored == 0);
    uint32_t sum = Checksum(0, &preamble, sizeof preamble);
    sum = Checksum(sum, start_ + sizeof preamble, preamble.preamble_bytes - sizeof preamble);
    Expect(Checksum(sum, start_ + preamble.directory_offset, directory_bytes) == stored);
  }

  void AddIfKnown(const FoundEntry& found) {
    const TableEntry& entry = found.entry;
    Expect(entry.name[0] != '\0');
    if (entry.name == kPackedTable && found_.is_sealed) return AddPacked(entry);
    for (const Table table : kAllTables) {
      const TableSpec& spec = SpecOf(table);
      if (entry.name != spec.name) continue;
      const bool has_sound_sizes =
          spec.kind == TableKind::kBytes
              ? entry.item_bytes == 1 && entry.stride == 1
              : entry.item_bytes >= spec.required_bytes && entry.item_bytes % 8 == 0 &&
                    entry.stride % 8 == 0 && entry.stride >= entry.item_bytes &&
                    (spec.kind != TableKind::kRecords || entry.stride > entry.item_bytes);
      const bool is_sound = has_sound_sizes && !found_.tables.Has(table);
      Expect(is_sound);
      if (is_sound) Add(table, found);
      return;
    }
  }

  void AddPacked(const TableEntry& entry) {
    const uint64_t offset = entry.chunk_offsets[0];
    if (offset >= size_) throw CaptureError(CaptureError::kTruncated);
    found_.packed = {start_ + offset, static_cast<size_t>(std::min(entry.count, size_ - offset))};
    Expect(Checksum(0, found_.packed.data(), found_.packed.size()) == entry.checksum);
    const Chunks& process = found_.tables[Table::kProcess];
    Expect(process.capacity == 1);
  }

  void Add(Table table, const FoundEntry& found) {
    const TableEntry& entry = found.entry;
    Chunks& chunks = found_.tables[table];
    chunks = {.first_items = entry.first_chunk_items,
              .count = found.count,
              .item_bytes = entry.item_bytes,
              .stride = entry.stride};
    if (chunks.first_items > UINT32_MAX) return Expect(false);
    if (found_.is_sealed) {
      const uint64_t items = std::min(entry.count, chunks.first_items);
      chunks.unused_room = chunks.first_items - items;
      AddChunk(chunks, 0, entry.chunk_offsets[0], items);
      Expect(Checksum(0, chunks.starts[0], chunks.capacity * chunks.stride) == entry.checksum);
    }
    for (size_t chunk = 0; chunk < kMaxChunks && !found_.is_sealed; ++chunk) {
      const uint64_t offset = entry.chunk_offsets[chunk];
      if (offset == 0 || !AddChunk(chunks, chunk, offset, chunks.ItemsIn(chunk))) break;
    }
    if (SpecOf(table).kind != TableKind::kRing && entry.count > chunks.capacity) {
      found_.lacks_items = true;
    }
  }

  // Takes as many of the items as are there. False unless that is all of them.
  bool AddChunk(Chunks& chunks, size_t chunk, uint64_t offset, uint64_t wanted) {
    const bool is_inside = offset >= first_offset_ && offset % 8 == 0 && offset < size_;
    const uint64_t room = is_inside ? std::min(unclaimed_, size_ - offset) : 0;
    const uint64_t items = std::min(wanted, room / chunks.stride);
    if (is_inside) chunks.starts[chunk] = start_ + offset;
    chunks.capacity += items;
    unclaimed_ -= items * chunks.stride;
    found_.lacks_items = found_.lacks_items || items != wanted;
    return items == wanted;
  }

  std::byte* start_;
  uint64_t size_;
  uint64_t unclaimed_;  // Chunks do not overlap, so together they fit the file.
  uint64_t first_offset_ = 0;
  FoundTables found_;
};

}  // namespace

Preamble ReadPreamble(std::span<const std::byte> bytes) {
  Preamble preamble{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof preamble),
              reinterpret_cast<std::byte*>(&preamble));
  if (preamble.magic != kMagic) throw CaptureError("not a tfmon capture (those end in .tfmon)");
  if (preamble.format_version > kFormatVersion) {
    throw CaptureError("the capture has format version " + std::to_string(preamble.format_version) +
                       ", and this tfmon reads up to " + std::to_string(kFormatVersion) +
                       ": use a newer tfmon");
  }
  if (bytes.size() < sizeof preamble) throw CaptureError(CaptureError::kTruncated);
  // A checkpoint file comes here only if its head is damaged.
  if (preamble.format_version == 0 ||
      (preamble.format_version >= 3 && preamble.has_checkpoints != 0))
    throw CaptureError(CaptureError::kDamaged);
  return preamble;
}

FoundTables FindTables(std::span<const std::byte> bytes) {
  const Preamble preamble = ReadPreamble(bytes);
  if (preamble.format_version < 3) throw CaptureError("the capture has no directory of tables");
  return Finder(bytes).Find(preamble);
}

FoundTables FindListedTables(std::span<const std::byte> bytes, uint64_t header_bytes,
                             const std::map<Table, FoundEntry>& entries) {
  return Finder(bytes).FindListed(header_bytes, entries);
}

}  // namespace tfmon::report
