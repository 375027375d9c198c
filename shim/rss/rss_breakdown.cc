#include "shim/rss/rss_breakdown.h"

#include <algorithm>
#include <span>

namespace tfmon {
namespace {

constexpr size_t kLargestStackGuard = 64 << 10;
constexpr int64_t kHeaderBytes = 2 * sizeof(void*);
// glibc's HEAP_MAX_SIZE. Each heap of a thread's arena starts at a multiple of it.
constexpr uintptr_t kArenaHeapBytes = sizeof(void*) == 8 ? 64 << 20 : 1 << 20;

// Those that overlap the range.
std::span<const Claim> ClaimsIn(const std::vector<Claim>& claims, AddressRange range) {
  const auto first_from = [&](uintptr_t address) {
    return std::partition_point(claims.begin(), claims.end(),
                                [&](const Claim& claim) { return claim.range.begin < address; });
  };
  auto first = first_from(range.begin);
  if (first != claims.begin() && std::prev(first)->range.end > range.begin) --first;
  return {first, first_from(range.end)};
}

}  // namespace

RssSplitter::RssSplitter(const KnownMemory& known, PageMap& pages, Breakdown& breakdown)
    : known_(known), pages_(pages), breakdown_(breakdown) {
  breakdown_.rss_bytes = 0;
}

void RssSplitter::Add(const Region& region) {
  const bool is_repeat = previous_.size() != 0 && region.range.Contains(previous_.end - 1);
  previous_ = region.range;
  is_torn_ = is_torn_ || is_repeat;
  if (is_repeat) return;
  breakdown_.rss_bytes += region.resident_bytes;
  const auto add = [](OptionalInt& sum, int64_t bytes) { sum.Set(sum.Get().value_or(0) + bytes); };
  add(breakdown_.anonymous_bytes, region.anonymous_bytes);
  add(breakdown_.pss_bytes, region.proportional_bytes);
  add(breakdown_.swapped_bytes, region.swapped_bytes);
  add(breakdown_.private_bytes, region.resident_bytes - region.shared_bytes);
  if (const auto claim = ClaimOnWhole(region)) {
    GiveWhole(region, *claim);
  } else if (region.is_accessible) {
    Split(region);
  } else {
    Give(Part::kUnexplained, region.resident_bytes, 0);
  }
  const bool is_guard =
      !region.is_accessible && region.name.empty() && region.range.size() <= kLargestStackGuard;
  end_of_guard_ = is_guard ? region.range.end : 0;
}

bool RssSplitter::Finish() {
  int64_t small_total = 0;
  for (const int64_t bytes : known_.small_bytes) small_total += std::max<int64_t>(bytes, 0);
  // Pages that are swapped out or were never touched leave less than the blocks need.
  const double share = small_total > pool_.resident
                           ? static_cast<double>(pool_.resident) / static_cast<double>(small_total)
                           : 1;
  for (size_t part = 0; part < kPartCount; ++part) {
    const int64_t bytes = std::max<int64_t>(known_.small_bytes[part], 0);
    Draw(static_cast<Part>(part), static_cast<int64_t>(static_cast<double>(bytes) * share), bytes);
  }
  Draw(Part::kAllocatorOverhead, known_.live_blocks * known_.padding_per_block,
       known_.live_blocks * known_.padding_per_block);
  // Blocks that were not counted cannot be told from free memory.
  Draw(known_.are_blocks_whole ? Part::kAllocatorFree : Part::kUnexplained, pool_.resident,
       pool_.reserved);
  return is_exact_;
}

std::optional<Claim> RssSplitter::ClaimOnWhole(const Region& region) const {
  const auto as = [&](Part part) { return Claim{region.range, part}; };
  if (region.name.starts_with("[stack")) return as(Part::kStacks);
  if (region.name.starts_with("[v") || region.name == "[sigpage]") return as(Part::kCode);
  if (known_.is_tfmons(region.range.begin)) return as(Part::kTfmon);
  if (!region.IsFile()) return std::nullopt;
  std::string_view path = region.name;
  if (known_.model_paths.contains(path)) return as(Part::kModelMappings);
  if (path.ends_with(" (deleted)")) path.remove_suffix(std::string_view(" (deleted)").size());
  if (known_.model_paths.contains(path) || path.ends_with(".tflite") || path.ends_with(".litertlm"))
    return as(Part::kModelMappings);
  // LiteRT-LM maps it with a system call of its own.
  if (path.ends_with(".xnnpack_cache"))
    return Claim{region.range, Part::kDelegateSetup, Detail::kWeightCache};
  if (path.starts_with("/dev/shm/"))
    return Claim{region.range, Part::kOtherFiles, Detail::kSharedMemory};
  // After the models: a small one can lie in the gap between an object's segments.
  for (const std::vector<Claim>* claims : {&known_.objects, &known_.claims}) {
    if (const auto found = ClaimsIn(*claims, region.range); !found.empty()) return found[0];
  }
  return as(Part::kOtherFiles);
}

void RssSplitter::GiveWhole(const Region& region, const Claim& claim) {
  int64_t resident = region.resident_bytes;
  uint64_t reserved = region.is_accessible ? region.range.size() : 0;
  for (const Claim& model : ClaimsIn(known_.linked_models, region.range)) {
    const AddressRange range{std::max(model.range.begin, region.range.begin),
                             std::min(model.range.end, region.range.end)};
    const auto present = region.is_accessible ? pages_.PresentIn(range) : std::nullopt;
    if (!present) continue;
    const int64_t bytes = std::min(resident, present->private_bytes + present->shared_bytes);
    Give(model.part, bytes, range.size(), model.detail);
    resident -= bytes;
    reserved -= range.size();
  }
  Give(claim.part, resident, reserved, claim.detail);
}

bool RssSplitter::IsAllocators(const Region& region, const Rest& rest) const {
  if (region.name == "[heap]" || !ClaimsIn(known_.allocator_mappings, region.range).empty())
    return true;
  if (known_.is_next_glibc) return rest.has_arena;
  const std::vector<uintptr_t>& starts = known_.large_block_starts;
  const auto block = std::lower_bound(starts.begin(), starts.end(), region.range.begin);
  return block != starts.end() && region.range.Contains(*block);
}

int64_t RssSplitter::ResidentIn(const Region& region, AddressRange range, Rest& rest) {
  const auto bytes = static_cast<int64_t>(range.size());
  const int64_t absent = static_cast<int64_t>(region.range.size()) - region.resident_bytes;
  if (range.size() == region.range.size() || rest.resident == 0) return rest.resident;
  if (absent == 0) return bytes;
  const std::optional<PageMap::Present> present = pages_.PresentIn(range);
  if (!present) {
    // At worst, all of the region's absent pages are in this range.
    rest.uncertain += std::min(bytes, absent);
    return std::max<int64_t>(bytes - absent, 0);
  }
  // smaps counts pages that a fork shares, and not the zero page.
  const int64_t shared = std::min(present->shared_bytes, rest.shared);
  rest.shared -= shared;
  return present->private_bytes + shared;
}

bool RssSplitter::HasZeroPagesAmongShared(const Region& region) {
  constexpr int64_t kLeastBytes = 1 << 20;
  const int64_t absent = static_cast<int64_t>(region.range.size()) - region.resident_bytes;
  if (std::min(region.shared_bytes, absent) < kLeastBytes ||
      ClaimsIn(known_.claims, region.range).empty()) {
    return false;
  }
  const std::optional<PageMap::Present> present = pages_.PresentIn(region.range);
  return present && present->shared_bytes - region.shared_bytes >= kLeastBytes;
}

// The kernel joins neighbours that have the same flags, so an arena or a stack can begin wherever a
// claim has ended.
void RssSplitter::ExamineGap(const Region& region, AddressRange gap, Rest& rest) {
  const uintptr_t begin = RoundUpToPages(gap.begin);
  // A block that is mapped singly has only its header before it.
  if (begin + kHeaderBytes >= gap.end || rest.has_arena || region.name == "[heap]") return;
  // From glibc 2.42 on, a stack's guard is a marked page of its own mapping.
  if (begin == end_of_guard_ || region.has_guard_marks ||
      pages_.IsGuard(begin, region.swapped_bytes != 0)) {
    rest.has_stack = true;
  } else if (begin % kArenaHeapBytes == 0 && known_.has_had_blocks_near(begin)) {
    rest.has_arena = true;
  }
}

void RssSplitter::Split(const Region& region) {
  Rest rest{region.resident_bytes, static_cast<int64_t>(region.range.size()), region.shared_bytes};
  uintptr_t claimed_end = region.range.begin;
  has_zero_pages_among_shared_ = has_zero_pages_among_shared_ || HasZeroPagesAmongShared(region);
  for (const Claim& claim : ClaimsIn(known_.claims, region.range)) {
    const AddressRange range{std::max(claim.range.begin, claimed_end),
                             std::min(claim.range.end, region.range.end)};
    if (range.begin >= range.end) continue;
    ExamineGap(region, {claimed_end, range.begin}, rest);
    const int64_t bytes = std::min(rest.resident, ResidentIn(region, range, rest));
    Give(claim.part, bytes, range.size(), claim.detail);
    rest.resident -= bytes;
    rest.reserved -= static_cast<int64_t>(range.size());
    ++rest.claim_count;
    claimed_end = range.end;
  }
  ExamineGap(region, {claimed_end, region.range.end}, rest);
  const int64_t uncertain = std::min(rest.uncertain, rest.resident);
  is_exact_ = is_exact_ && uncertain == 0;
  Give(Part::kUnexplained, uncertain, 0);
  const int64_t resident = rest.resident - uncertain;
  const int64_t reserved = std::max(rest.reserved, resident);
  if (IsAllocators(region, rest)) {
    pool_.resident += resident;
    pool_.reserved += reserved;
  } else if (rest.has_stack) {
    Give(Part::kStacks, resident, reserved);
  } else {
    // A block that is mapped singly is rounded up to pages.
    const int64_t rounding =
        std::min(resident, rest.claim_count * static_cast<int64_t>(PageBytes()));
    Give(Part::kAllocatorOverhead, rounding, rounding);
    Give(Part::kUnexplained, resident - rounding, reserved - rounding);
  }
}

void RssSplitter::Give(Part part, int64_t resident, uint64_t reserved, Detail detail) {
  breakdown_[part].resident += resident;
  breakdown_[part].reserved += static_cast<int64_t>(reserved);
  if (detail == Detail::kNone) return;
  for (DetailBytes& entry : breakdown_.details) {
    if (entry.detail == Detail::kNone) entry = {static_cast<uint32_t>(part), detail};
    if (entry.detail != detail || entry.part != static_cast<uint32_t>(part)) continue;
    entry.bytes.resident += resident;
    entry.bytes.reserved += static_cast<int64_t>(reserved);
    return;
  }
}

void RssSplitter::Draw(Part part, int64_t resident, int64_t reserved) {
  resident = std::clamp<int64_t>(resident, 0, pool_.resident);
  Give(part, resident, std::max(resident, reserved));
  pool_.resident -= resident;
  pool_.reserved -= reserved;
}

}  // namespace tfmon
