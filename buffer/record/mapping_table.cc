#include "buffer/record/mapping_table.h"

#include <algorithm>
#include <utility>

namespace tfmon {

std::optional<Mapping> MappingTable::FirstEndingAfter(uintptr_t address) const {
  if (mappings_ == nullptr) return std::nullopt;
  const auto found = mappings_->upper_bound(address);
  if (found == mappings_->end()) return std::nullopt;
  return found->second;
}

std::optional<Mapping> MappingTable::Find(uintptr_t address) const {
  const std::optional<Mapping> mapping = FirstEndingAfter(address);
  return mapping && mapping->range.Contains(address) ? mapping : std::nullopt;
}

bool MappingTable::Add(const Mapping& mapping) {
  if (mappings_ == nullptr) mappings_ = new ByEnd;
  if (mappings_->size() >= kMaxMappings) return false;
  (*mappings_)[mapping.range.end] = mapping;
  return true;
}

bool MappingTable::RemoveFirstPart(AddressRange range, Mapping& part, bool& is_last_part) {
  const std::optional<Mapping> whole = FirstEndingAfter(range.begin);
  if (range.size() == 0 || !whole || whole->range.begin >= range.end) return false;
  mappings_->erase(whole->range.end);
  part = *whole;
  part.range = {std::max(range.begin, whole->range.begin), std::min(range.end, whole->range.end)};
  is_last_part = part.range.size() == whole->range.size();
  for (const AddressRange rest : {AddressRange{whole->range.begin, part.range.begin},
                                  AddressRange{part.range.end, whole->range.end}}) {
    if (rest.size() != 0) (*mappings_)[rest.end] = {rest, part.account, part.use, part.file};
  }
  return true;
}

void MappingTable::Close() { delete std::exchange(mappings_, nullptr); }

}  // namespace tfmon
