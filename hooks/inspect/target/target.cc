#include "hooks/inspect/target/target.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace tfmon::inspect {

uint64_t WordAt(std::string_view bytes, size_t index, size_t word_bytes) {
  uint64_t word = 0;
  if (index < bytes.size() / word_bytes) std::memcpy(&word, &bytes[index * word_bytes], word_bytes);
  return word;
}

const TargetRegion* Target::RegionAt(uint64_t address) const {
  const auto found =
      std::partition_point(regions_.begin(), regions_.end(),
                           [&](const TargetRegion& region) { return region.range.end <= address; });
  return found != regions_.end() && found->range.Contains(address) ? &*found : nullptr;
}

bool Target::Read(uint64_t address, std::span<std::byte> bytes) const {
  if (address + bytes.size() < address) return false;
  while (!bytes.empty()) {
    const Stretch stretch = ReadStored({address, address + bytes.size()}, bytes.data());
    if (stretch.bytes == 0) return false;
    if (!stretch.is_stored && !ReadAbsent(address, bytes.first(stretch.bytes))) return false;
    address += stretch.bytes;
    bytes = bytes.subspan(stretch.bytes);
  }
  return true;
}

bool Target::ReadAbsent(uint64_t address, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const TargetRegion* region = RegionAt(address);
    if (region == nullptr || !region->is_accessible) return false;
    const auto piece = bytes.first(std::min<uint64_t>(bytes.size(), region->range.end - address));
    std::memset(piece.data(), 0, piece.size());
    if (region->IsFile() ? !ReadFile(*region, address, piece) : !IsZeroWhereAbsent(*region))
      return false;
    address += piece.size();
    bytes = bytes.subspan(piece.size());
  }
  return true;
}

// The bytes beyond the file's end are left as they are.
bool Target::ReadFile(const TargetRegion& region, uint64_t address,
                      std::span<std::byte> bytes) const {
  constexpr size_t kMostOpenFiles = 32;
  if (files_.size() > kMostOpenFiles) files_.clear();
  const auto [entry, is_new] = files_.try_emplace(region.name);
  if (is_new) {
    // Merely opening a device can have an effect.
    const std::string path = PathOf(region);
    if (Stat status{}; stat64(path.c_str(), &status) == 0 && S_ISREG(status.st_mode))
      entry->second = File(path.c_str(), O_RDONLY);
  }
  const auto offset = static_cast<off64_t>(region.file_offset + (address - region.range.begin));
  return pread64(entry->second.number(), bytes.data(), bytes.size(), offset) >= 0;
}

uint64_t Target::ReadAuxiliaryVector(std::string_view vector) {
  constexpr uint64_t kSmallestPage = 4 << 10;
  constexpr uint64_t kLargestPage = 64 << 10;
  uint64_t in_stack = 0;
  for (size_t index = 0; index < vector.size() / identity_.word_bytes; index += 2) {
    const uint64_t type = WordAt(vector, index, identity_.word_bytes);
    const uint64_t value = WordAt(vector, index + 1, identity_.word_bytes);
    if (type == AT_ENTRY) identity_.entry_point = value;
    if (type == AT_RANDOM) in_stack = value;
    if (type == AT_PAGESZ && std::has_single_bit(value))
      identity_.page_bytes = std::clamp(value, kSmallestPage, kLargestPage);
  }
  return in_stack;
}

}  // namespace tfmon::inspect
