#include "hooks/inspect/heap/breakdown.h"

#include <elf.h>

#include <array>
#include <cstring>
#include <tuple>

#include "buffer/format/mapped_files.h"

namespace tfmon::inspect {
namespace {

class RegionClassifier {
 public:
  RegionClassifier(const Target& target, const Claims& claims, bool is_heap_whole)
      : target_(target), claims_(claims), is_heap_whole_(is_heap_whole) {}

  // The regions must come in order.
  std::pair<Part, Detail> Classify(const TargetRegion& region) {
    const TargetRegion* previous = std::exchange(previous_, &region);
    if (region.name.starts_with("[stack")) return {Part::kStacks, Detail::kNone};
    if (region.name.starts_with("[v")) return {Part::kCode, Detail::kNone};
    if (region.IsFile()) return ClassifyFile(region);
    if (previous != nullptr && previous->range.end == region.range.begin && IsStackGuard(*previous))
      return {Part::kStacks, Detail::kNone};
    return {is_heap_whole_ || region.is_shared ? Part::kOtherAnonymous : Part::kUnexplained,
            Detail::kNone};
  }

 private:
  static bool IsStackGuard(const TargetRegion& region) {
    constexpr int64_t kLargestGuard = 64 << 10;
    return !region.is_accessible && region.IsPrivateAnonymous() &&
           region.range.size() <= kLargestGuard;
  }

  std::pair<Part, Detail> ClassifyFile(const TargetRegion& region) {
    if (BeginsObject(target_, region)) objects_.insert(region.name);
    if (objects_.contains(region.name)) return {Part::kCode, Detail::kNone};
    if (claims_.model_files.contains(region.name)) return {Part::kModelMappings, Detail::kNone};
    if (claims_.weight_caches.contains(region.name))
      return {Part::kDelegateSetup, Detail::kWeightCache};
    return UseOfMappedFile(WithoutDeletedMark(region.name))
        .value_or(std::pair(Part::kOtherFiles, Detail::kNone));
  }

  const Target& target_;
  const Claims& claims_;
  bool is_heap_whole_;
  const TargetRegion* previous_ = nullptr;
  std::set<std::string_view> objects_;
};

// The places of a file's pages are not known, so they are taken to be spread evenly.
int64_t ResidentBytesIn(const Target& target, const TargetRegion& region, Range range) {
  if (region.IsPrivateAnonymous()) return target.resident().BytesIn(range);
  const double share = static_cast<double>(range.size()) / static_cast<double>(region.range.size());
  return static_cast<int64_t>(share * static_cast<double>(region.resident_bytes));
}

void Subtract(PartBytes& whole, PartBytes part) {
  whole = {whole.resident - part.resident, whole.reserved - part.reserved};
}

}  // namespace

bool BeginsObject(const Target& target, const TargetRegion& region) {
  if (!region.IsFile() || region.file_offset != 0 || region.is_shared || region.is_writable)
    return false;
  const auto start = target.Read<std::array<char, SELFMAG>>(region.range.begin);
  return start && std::memcmp(start->data(), ELFMAG, SELFMAG) == 0;
}

bool Claims::Add(const ClaimedRange& claim) {
  const auto next = ranges.lower_bound(claim.range.begin);
  if (claim.range.size() <= 0 || Has(claim.range.begin) ||
      (next != ranges.end() && next->first < claim.range.end))
    return false;
  ranges.emplace_hint(next, claim.range.begin, claim);
  return true;
}

bool Claims::Has(uint64_t address) const {
  const auto after = ranges.upper_bound(address);
  return after != ranges.begin() && std::prev(after)->second.range.Contains(address);
}

Breakdown BreakDown(const Target& target, const HeapIndex& heap, const Claims& claims,
                    bool is_heap_whole) {
  Breakdown breakdown{};
  PartBytes& unclaimed = breakdown[Part::kApplicationHeap] = heap.used();
  breakdown[Part::kAllocatorFree] = heap.free();
  breakdown[Part::kAllocatorOverhead] = heap.overhead();
  RegionClassifier classifier(target, claims, is_heap_whole);
  int64_t anonymous_bytes = 0;
  for (const TargetRegion& region : target.regions()) {
    PartBytes rest{region.resident_bytes, region.is_accessible ? region.range.size() : 0};
    breakdown.rss_bytes += region.resident_bytes;
    anonymous_bytes += region.anonymous_bytes;
    for (const Range& range : heap.ranges().Overlapping(region.range)) {
      const Range piece = range.CutTo(region.range);
      Subtract(rest, {target.resident().BytesIn(piece), piece.size()});
    }
    auto next = claims.ranges.upper_bound(region.range.begin);
    if (next != claims.ranges.begin()) --next;
    for (; next != claims.ranges.end() && next->first < region.range.end; ++next) {
      const ClaimedRange& claim = next->second;
      const Range piece = claim.range.CutTo(region.range);
      if (piece.size() == 0) continue;
      const PartBytes bytes{ResidentBytesIn(target, region, piece), piece.size()};
      Subtract(heap.ranges().Contains(piece.begin) ? unclaimed : rest, bytes);
      AddToPart(breakdown, claim.part, claim.detail, bytes);
    }
    const auto [part, detail] = classifier.Classify(region);
    AddToPart(breakdown, part, detail, rest);
  }
  // The parts must sum to the RSS, also where a heap has changed under the walk.
  int64_t sum = 0;
  for (PartBytes& part : breakdown.parts) {
    part.resident = std::max<int64_t>(part.resident, 0);
    part.reserved = std::max(part.reserved, part.resident);
    sum += part.resident;
  }
  std::ranges::max_element(breakdown.parts, {}, &PartBytes::resident)->resident +=
      breakdown.rss_bytes - sum;
  breakdown.anonymous_bytes.Set(anonymous_bytes);
  return breakdown;
}

std::vector<HeldBlocks> SumHeldBlocks(const Target& target, const HeapIndex& heap,
                                      const Claims& claims) {
  std::map<uint64_t, int64_t> unclaimed = heap.CountsBySize();
  std::set<uint64_t> claimed_blocks;
  std::map<std::tuple<ModelId, Part, Detail>, HeldBlocks> by_owner;
  for (const auto& [begin, claim] : claims.ranges) {
    const TargetRegion* region = target.RegionAt(begin);
    if (claim.part == Part::kCode || region == nullptr || region->IsFile()) continue;
    const HeldBlocks none{.model = claim.model, .part = claim.part, .detail = claim.detail};
    HeldBlocks& sum =
        by_owner.try_emplace({claim.model, claim.part, claim.detail}, none).first->second;
    ++sum.count;
    sum.bytes += claim.range.size();
    const std::optional<HeapBlock> block = heap.BlockHolding(begin);
    if (block && claimed_blocks.insert(block->address).second) --unclaimed[block->bytes];
  }
  std::vector<HeldBlocks> all;
  all.reserve(by_owner.size() + unclaimed.size());
  for (const auto& [owner, sum] : by_owner) all.push_back(sum);
  for (const auto& [size, count] : unclaimed) {
    const auto bytes = static_cast<int64_t>(size);
    if (count > 0) all.push_back({count, count * bytes, bytes, kNoModel, Part::kApplicationHeap});
  }
  std::ranges::stable_sort(all, std::greater(), &HeldBlocks::bytes);
  return all;
}

}  // namespace tfmon::inspect
