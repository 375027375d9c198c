#include "buffer/file/sealing.h"

#include <cerrno>
#include <cstring>
#include <new>

#include "buffer/format/checksum.h"
#include "buffer/format/packing.h"
#include "buffer/os/pages.h"

namespace tfmon {
namespace {

constexpr uint64_t kAllEvents = UINT64_MAX;

// The start of a sealed capture.
template <size_t kTables>
struct Front {
  Preamble preamble;
  std::array<TableEntry, kTables> directory;

  void Seal() {
    preamble = {.magic = kMagic,
                .format_version = kFormatVersion,
                .preamble_bytes = sizeof(Preamble),
                .directory_offset = sizeof(Preamble),
                .table_count = kTables,
                .entry_bytes = sizeof(TableEntry),
                .is_sealed = 1};
    preamble.checksum = Checksum(0, this, sizeof *this);
  }
};
using PlainFront = Front<kTableCount>;

uint64_t Aligned(uint64_t offset) {
  constexpr uint64_t kTableAlignment = 64;
  return (offset + kTableAlignment - 1) & -kTableAlignment;
}

uint64_t StoredItems(const TableEntry& entry) {
  return std::min(entry.count, entry.first_chunk_items);
}

// Returns the capture's size, and fills in the directory if there is one. Each table is one chunk,
// which ends after its last item.
uint64_t LayOut(const Tables& tables, uint64_t most_events, PlainFront* front) {
  uint64_t end = sizeof(PlainFront);
  for (const Table table : kAllTables) {
    const TableSpec& spec = SpecOf(table);
    TableEntry entry{.name = spec.name,
                     .item_bytes = spec.item_bytes,
                     .stride = spec.stride,
                     .first_chunk_items = tables.Capacity(table),
                     .count = tables.Count(table)};
    if (table == Table::kEvents && StoredItems(entry) > most_events)
      entry.first_chunk_items = most_events;
    if (StoredItems(entry) != 0) {
      entry.chunk_offsets[0] = Aligned(end);
      end = entry.chunk_offsets[0] + StoredItems(entry) * spec.stride;
    }
    if (front != nullptr) front->directory[static_cast<size_t>(table)] = entry;
  }
  return end;
}

// Other threads count without a lock, so items are copied word by word and in order, and no count
// is torn. A ring's item that was rewritten meanwhile is left invalid. The copy sees a thread's
// slot as a kill would, between any two stores, so its races with them are meant.
#if __has_cpp_attribute(clang::disable_sanitizer_instrumentation)
[[clang::disable_sanitizer_instrumentation, gnu::noinline]]
#endif
void CopyItem(const std::byte* item, const TableSpec& spec, std::byte* to) {
  using Word [[gnu::may_alias]] = uint64_t;
  const auto* words = reinterpret_cast<const Word*>(item);
  auto* copy = reinterpret_cast<Word*>(to);
  const size_t count = spec.stride / sizeof(Word);
  for (size_t word = 0; word < count; ++word)
    copy[word] = __atomic_load_n(&words[word], __ATOMIC_ACQUIRE);
  if (spec.kind == TableKind::kRing && __atomic_load_n(words, __ATOMIC_ACQUIRE) != copy[0])
    copy[0] = 0;
}

void CopyItems(const Tables& tables, Table table, uint64_t first, uint64_t count, std::byte* to) {
  const Chunks& chunks = tables[table];
  const TableSpec& spec = SpecOf(table);
  for (const uint64_t end = first + count; first < end;) {
    const uint64_t items = std::min(end, chunks.FirstIndexOf(chunks.ChunkOf(first) + 1)) - first;
    const auto bytes = static_cast<size_t>(items * spec.stride);
    const std::byte* const start = chunks.PlaceOf(first);
    if (spec.kind == TableKind::kBytes) {
      std::memcpy(to, start, bytes);
    } else {
      for (size_t at = 0; at < bytes; at += spec.stride) CopyItem(start + at, spec, to + at);
    }
    to += bytes;
    first += items;
  }
}

// A copy has the chunks that the live file lacks.
void MarkAsComplete(std::byte* process) {
  reinterpret_cast<Process*>(process)->limitations &= ~BitOf(Limitation::kFileIncomplete);
}

// Writes a capture that is too large to be made in memory.
int WriteInBatches(const Tables& tables, const File& file) {
  constexpr size_t kBatchBytes = 60 << 10;
  const Buffer buffer(sizeof(PlainFront) + kBatchBytes);
  if (buffer.size() == 0) return ENOMEM;
  auto& front = *reinterpret_cast<PlainFront*>(buffer.data());
  std::byte* const batch = buffer.data() + sizeof front;
  LayOut(tables, kAllEvents, &front);
  for (const Table table : kAllTables) {
    TableEntry& entry = front.directory[static_cast<size_t>(table)];
    for (uint64_t first = 0; first < StoredItems(entry);) {
      const uint64_t items =
          std::min<uint64_t>(StoredItems(entry) - first, kBatchBytes / entry.stride);
      const auto bytes = static_cast<size_t>(items * entry.stride);
      CopyItems(tables, table, first, items, batch);
      if (table == Table::kProcess) MarkAsComplete(batch);
      entry.checksum = Checksum(entry.checksum, batch, bytes);
      if (const int error = file.Write(batch, bytes, entry.chunk_offsets[0] + first * entry.stride))
        return error;
      first += items;
    }
  }
  front.Seal();
  return file.Write(&front, sizeof front, 0);
}

// Returns the packed capture's size, or 0 if it would be no smaller. The process's record stays
// plain as well, so that a folder can be sorted without unpacking its captures.
size_t Pack(std::span<const std::byte> plain, const Buffer& packed) {
  const auto& plain_front = *reinterpret_cast<const PlainFront*>(plain.data());
  auto& front = *reinterpret_cast<Front<2>*>(packed.data());
  auto& [process, rest] = front.directory;
  const uint64_t process_offset = Aligned(sizeof front);
  const uint64_t rest_offset = Aligned(process_offset + sizeof(Process));
  std::memset(packed.data(), 0, rest_offset);
  process = plain_front.directory[static_cast<size_t>(Table::kProcess)];
  std::memcpy(packed.data() + process_offset, &plain[process.chunk_offsets[0]], sizeof(Process));
  process.chunk_offsets[0] = process_offset;
  const size_t bytes =
      PackCapture({reinterpret_cast<const uint64_t*>(plain.data()), (plain.size() + 7) / 8},
                  std::span(packed.data(), packed.size()).subspan(rest_offset));
  rest = {.name = kPackedTable,
          .item_bytes = 1,
          .stride = 1,
          .checksum = Checksum(0, packed.data() + rest_offset, bytes),
          .first_chunk_items = bytes,
          .count = bytes,
          .chunk_offsets = {rest_offset}};
  front.Seal();
  return bytes != 0 ? rest_offset + bytes : 0;
}

}  // namespace

int WriteSealed(const Tables& tables, const File& file, uint64_t freed_bytes) {
  // Threads that are still running can add events meanwhile.
  constexpr uint64_t kSlackBytes = 4096;
  const uint64_t bytes = SealedImage::BytesFor(tables, kAllEvents) + kSlackBytes;
  SealedImage image(bytes <= kMostPackedBytes ? bytes : 0);
  if (!image.Copy(tables, kAllEvents)) {
    const int error = CheckRoom(file, bytes, freed_bytes);
    return error != 0 ? error : WriteInBatches(tables, file);
  }
  image.Checksum(SIZE_MAX);
  std::span<const std::byte> content = image.bytes();
  const Buffer packed(content.size() >= kLeastPackedBytes ? content.size() : 0);
  if (const size_t used = packed.size() != 0 ? Pack(content, packed) : 0)
    content = {packed.data(), used};
  const int error = CheckRoom(file, content.size(), freed_bytes);
  return error != 0 ? error : file.Write(content.data(), content.size(), 0);
}

Buffer::Buffer(uint64_t bytes) {
  if (bytes == 0 || bytes > SIZE_MAX / 2) return;
  words_.reset(new (std::nothrow) uint64_t[static_cast<size_t>((bytes + 7) / 8)]);
  size_ = words_ != nullptr ? static_cast<size_t>(bytes) : 0;
}

uint64_t SealedImage::BytesFor(const Tables& tables, uint64_t most_events) {
  return LayOut(tables, most_events, nullptr);
}

bool SealedImage::Touch(size_t bytes) {
  const size_t end = touched_bytes_ + std::min(bytes, buffer_.size() - touched_bytes_);
  for (size_t at = touched_bytes_; at < end; at += PageBytes()) buffer_.data()[at] = {};
  touched_bytes_ = end;
  return end == buffer_.size();
}

bool SealedImage::Copy(const Tables& tables, uint64_t most_events) {
  if (buffer_.size() < sizeof(PlainFront)) return false;
  auto& front = *reinterpret_cast<PlainFront*>(buffer_.data());
  const uint64_t bytes = LayOut(tables, most_events, &front);
  if (Aligned(bytes) > buffer_.size()) return false;
  size_ = static_cast<size_t>(bytes);
  const auto clear_padding = [&](uint64_t from) {
    std::memset(buffer_.data() + from, 0, Aligned(from) - from);
  };
  clear_padding(sizeof front);
  for (const Table table : kAllTables) {
    const TableEntry& entry = front.directory[static_cast<size_t>(table)];
    const uint64_t items = StoredItems(entry);
    if (items == 0) continue;
    std::byte* const to = buffer_.data() + entry.chunk_offsets[0];
    const uint64_t capacity = tables.Capacity(table);
    if (table == Table::kEvents && entry.first_chunk_items < capacity &&
        tables.At<Table::kProcess>(0).when_full == WhenFull::kOverwrite) {
      // The newest events, each in the place that it would have in the smaller ring.
      for (uint64_t number = entry.count - items; number < entry.count; ++number)
        CopyItems(tables, table, number % capacity, 1, to + number % items * entry.stride);
    } else {
      CopyItems(tables, table, 0, items, to);
    }
    if (table == Table::kProcess) MarkAsComplete(to);
    clear_padding(entry.chunk_offsets[0] + items * entry.stride);
  }
  return true;
}

void SealedImage::MarkAsCheckpoint(int64_t unix_nanoseconds) {
  const auto& front = *reinterpret_cast<PlainFront*>(buffer_.data());
  const uint64_t offset = front.directory[static_cast<size_t>(Table::kProcess)].chunk_offsets[0];
  auto& process = *reinterpret_cast<Process*>(buffer_.data() + offset);
  process.checkpoint_unix_nanoseconds.Set(unix_nanoseconds);
}

bool SealedImage::Checksum(size_t bytes) {
  auto& front = *reinterpret_cast<PlainFront*>(buffer_.data());
  for (; checked_tables_ < kTableCount; ++checked_tables_, checked_bytes_ = 0) {
    TableEntry& entry = front.directory[checked_tables_];
    const auto left = static_cast<size_t>(StoredItems(entry) * entry.stride) - checked_bytes_;
    const size_t part = std::min(left, bytes);
    entry.checksum = tfmon::Checksum(
        entry.checksum, buffer_.data() + entry.chunk_offsets[0] + checked_bytes_, part);
    checked_bytes_ += part;
    bytes -= part;
    if (part < left) return false;
  }
  front.Seal();
  return true;
}

uint32_t SealedImage::checksum() const {
  return reinterpret_cast<const PlainFront*>(buffer_.data())->preamble.checksum;
}

// A capture's bytes: a part of a file, or memory into which they were unpacked.
struct LoadedTables::Source {
  const File* file;
  const std::byte* memory;
  uint64_t start;
  uint64_t size;

  bool Has(uint64_t bytes, uint64_t offset) const {
    return offset <= size && bytes <= size - offset;
  }
  bool Read(void* data, uint64_t bytes, uint64_t offset) const {
    if (!Has(bytes, offset)) return false;
    if (file != nullptr) return file->Read(data, static_cast<size_t>(bytes), start + offset);
    std::memcpy(data, memory + offset, static_cast<size_t>(bytes));
    return true;
  }
};

std::unique_ptr<LoadedTables> LoadedTables::Load(const File& file, uint64_t offset) {
  const std::optional<Stat> status = file.Status();
  if (!status || static_cast<uint64_t>(status->st_size) < offset) return nullptr;
  Source source{&file, nullptr, offset, status->st_size - offset};
  Buffer unpacked;
  if (Front<2> front{};
      source.Read(&front, sizeof front, 0) && front.directory[1].name == kPackedTable) {
    const TableEntry& entry = front.directory[1];
    const Buffer packed(std::min<uint64_t>(entry.count, kMostPackedBytes));
    unpacked = Buffer(kMostPackedBytes);
    if (packed.size() == 0 || !source.Read(packed.data(), packed.size(), entry.chunk_offsets[0]))
      return nullptr;
    const size_t words =
        UnpackCapture({packed.data(), packed.size()},
                      {reinterpret_cast<uint64_t*>(unpacked.data()), unpacked.size() / 8});
    source = {nullptr, unpacked.data(), 0, words * 8};
  }
  auto loaded = std::make_unique<LoadedTables>();
  return loaded->LoadFrom(source) ? std::move(loaded) : nullptr;
}

bool LoadedTables::LoadFrom(const Source& source) {
  Preamble preamble{};
  if (!source.Read(&preamble, sizeof preamble, 0) || preamble.magic != kMagic ||
      preamble.format_version != kFormatVersion || preamble.table_count != kTableCount ||
      preamble.entry_bytes != sizeof(TableEntry) ||
      !source.Read(&directory_, sizeof directory_, preamble.directory_offset))
    return false;
  const uint32_t stored = std::exchange(preamble.checksum, 0);
  if (preamble.is_sealed != 0 &&
      Checksum(Checksum(0, &preamble, sizeof preamble), &directory_, sizeof directory_) != stored)
    return false;
  for (const Table table : kAllTables) {
    if (!LoadTable(source, table, preamble.is_sealed != 0)) return false;
  }
  if (tables_.Available(Table::kProcess) != 1) return false;
  return (process().limitations & BitOf(Limitation::kFileIncomplete)) == 0;
}

bool LoadedTables::LoadTable(const Source& source, Table table, bool is_sealed) {
  const TableSpec& spec = SpecOf(table);
  TableEntry& entry = directory_[static_cast<size_t>(table)];
  if (entry.name != spec.name || entry.item_bytes != spec.item_bytes ||
      entry.stride != spec.stride || entry.first_chunk_items > spec.max_items)
    return false;
  Chunks& chunks = tables_[table];
  chunks = {.first_items = entry.first_chunk_items,
            .capacity = is_sealed ? entry.first_chunk_items : 0,
            .count = &entry.count,
            .item_bytes = entry.item_bytes,
            .stride = entry.stride};
  for (size_t chunk = 0; chunk < kMaxChunks && entry.chunk_offsets[chunk] != 0; ++chunk) {
    const uint64_t first = chunks.FirstIndexOf(chunk);
    const uint64_t bytes =
        std::min(entry.count - std::min(entry.count, first), chunks.ItemsIn(chunk)) * entry.stride;
    if (!source.Has(bytes, entry.chunk_offsets[chunk])) return false;
    const Buffer& buffer = buffers_.emplace_back(bytes);
    if (buffer.size() != bytes ||
        (bytes != 0 && !source.Read(buffer.data(), bytes, entry.chunk_offsets[chunk])))
      return false;
    chunks.starts[chunk] = buffer.data();
    if (is_sealed) return Checksum(0, buffer.data(), buffer.size()) == entry.checksum;
    chunks.capacity += chunks.ItemsIn(chunk);
  }
  if (is_sealed) return StoredItems(entry) == 0;
  return spec.kind == TableKind::kRing || entry.count <= chunks.capacity;
}

}  // namespace tfmon
