#include "shim/rss/breakdown_estimate.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <utility>

namespace tfmon {
namespace {

using Parts = std::initializer_list<Part>;

int64_t Proportion(int64_t bytes, int64_t numerator, int64_t denominator) {
  if (numerator == denominator || denominator <= 0) return denominator <= 0 ? 0 : bytes;
  return static_cast<int64_t>(static_cast<double>(bytes) * static_cast<double>(numerator) /
                              static_cast<double>(denominator));
}

int64_t& Of(BytesByPart& bytes, Part part) { return bytes[static_cast<size_t>(part)]; }

class Estimate {
 public:
  Estimate(const ScanResult& scan, const CountedMemory& now, Breakdown& breakdown)
      : scan_(scan), now_(now), breakdown_(breakdown) {}

  // Returns the bytes by which the accounts have changed.
  int64_t ApplyAccounts();
  void ApplyAnonymous(int64_t change);
  void ApplyFiles(int64_t change);
  void UpdateDetails();

 private:
  // Makes up to `bytes` resident in the parts, in proportion to their room, and returns the rest.
  int64_t Fill(int64_t bytes, Parts parts, BytesByPart& room);
  // Takes up to `bytes` from the parts, in proportion to what they hold, and returns the rest.
  int64_t Drain(int64_t bytes, Parts parts);
  // Returns the resident bytes that the part loses with that much of its address space.
  int64_t Release(size_t part, int64_t bytes);
  BytesByPart Untouched() const;
  void Guess(int64_t bytes, Parts parts);

  const ScanResult& scan_;
  const CountedMemory& now_;
  Breakdown& breakdown_;
  BytesByPart new_blocks_{};
  BytesByPart new_mappings_{};
  BytesByPart new_files_{};
  int64_t new_cache_bytes_ = 0;
  int64_t unmapped_bytes_ = 0;
  int64_t unmapped_file_bytes_ = 0;
};

int64_t Estimate::Release(size_t part, int64_t bytes) {
  PartBytes& held = breakdown_.parts[part];
  bytes = std::min(bytes, held.reserved);
  const int64_t resident = std::min(held.resident, Proportion(bytes, held.resident, held.reserved));
  held = {held.resident - resident, held.reserved - bytes};
  return resident;
}

int64_t Estimate::ApplyAccounts() {
  const CountedMemory& then = scan_.counted;
  BytesByPart file_changes{};
  for (size_t part = 0; part < kPartCount; ++part)
    file_changes[part] = now_.file_mappings[part] - then.file_mappings[part];
  // The accounts take the runtime's mapping for a weight cache unless a live interpreter has
  // constants in it. So only a net gain is a new cache, and any loss is first the models'.
  int64_t& caches = Of(file_changes, Part::kDelegateSetup);
  int64_t& models = Of(file_changes, Part::kModelMappings);
  const int64_t moved = std::min(caches, std::max<int64_t>(-models, 0));
  caches -= moved;
  models += moved;
  new_cache_bytes_ = caches;

  int64_t changed = 0;
  int64_t freed = 0;
  const auto apply = [&](size_t part, int64_t change, BytesByPart& gained, int64_t& released) {
    if (change < 0) released += Release(part, -change);
    gained[part] = std::max<int64_t>(change, 0);
    breakdown_.parts[part].reserved += gained[part];
  };
  for (size_t part = 0; part < kPartCount; ++part) {
    const int64_t change = static_cast<Part>(part) == Part::kAllocatorOverhead
                               ? (now_.live_blocks - then.live_blocks) * now_.padding_per_block
                               : now_.heap[part] - then.heap[part];
    changed += std::abs(change);
    apply(part, change, new_blocks_, freed);
    apply(part, now_.anonymous_mappings[part] - then.anonymous_mappings[part], new_mappings_,
          unmapped_bytes_);
    apply(part, file_changes[part], new_files_, unmapped_file_bytes_);
  }
  AddToPart(breakdown_, now_.are_blocks_whole ? Part::kAllocatorFree : Part::kUnexplained,
            Detail::kNone, {freed, freed});
  return changed;
}

int64_t Estimate::Fill(int64_t bytes, Parts parts, BytesByPart& room) {
  int64_t total = 0;
  for (const Part part : parts) total += Of(room, part);
  for (const Part part : parts) {
    const int64_t given = Proportion(Of(room, part), std::min(bytes, total), total);
    total -= Of(room, part);
    Of(room, part) -= given;
    breakdown_[part].resident += given;
    bytes -= given;
  }
  return bytes;
}

int64_t Estimate::Drain(int64_t bytes, Parts parts) {
  int64_t total = 0;
  for (const Part part : parts) total += breakdown_[part].resident;
  for (const Part part : parts) {
    int64_t& resident = breakdown_[part].resident;
    const int64_t taken = Proportion(resident, std::min(bytes, total), total);
    total -= resident;
    resident -= taken;
    bytes -= taken;
  }
  return bytes;
}

BytesByPart Estimate::Untouched() const {
  BytesByPart room{};
  for (size_t part = 0; part < kPartCount; ++part)
    room[part] =
        std::max<int64_t>(breakdown_.parts[part].reserved - breakdown_.parts[part].resident, 0);
  return room;
}

// Any program touches a few more pages of its code and its pools. More than that needs a scan.
void Estimate::Guess(int64_t bytes, Parts parts) {
  constexpr int64_t kMostGuessedBytes = 4 << 20;
  BytesByPart untouched = Untouched();
  breakdown_[Part::kUnexplained].resident +=
      bytes <= kMostGuessedBytes ? Fill(bytes, parts, untouched) : bytes;
}

void Estimate::ApplyAnonymous(int64_t change) {
  using enum Part;
  const Parts written_at_once = {kDelegateSetup, kDynamicTensors, kKernelState, kRuntime,
                                 kAllocatorOverhead};
  const Parts touched_by_invokes = {kDelegateWorkspace, kArenas};
  const Parts all_blocks = {kDelegateSetup,     kDynamicTensors, kKernelState,    kRuntime,
                            kDelegateWorkspace, kArenas,         kApplicationHeap};
  change += unmapped_bytes_;
  if (change < 0) {
    change = Drain(Drain(-change, {kAllocatorFree}), {kUnexplained, kOtherAnonymous, kStacks});
    change = Drain(Drain(change, all_blocks), {kAllocatorOverhead, kCode, kTfmon});
    unmapped_file_bytes_ -= std::exchange(change, 0);
  }
  // New blocks reuse free memory, which so is never overstated.
  int64_t& free = breakdown_[kAllocatorFree].resident;
  int64_t left = Fill(change + free, written_at_once, new_blocks_);
  const bool has_invoked = breakdown_.invokes != scan_.breakdown.invokes;
  if (has_invoked) left = Fill(left, touched_by_invokes, new_blocks_);
  left = Fill(left, {kApplicationHeap}, new_blocks_);
  free = std::min(free, left);
  // A scan at the start of a load sees the runtime's lists of tensors and nodes still empty.
  BytesByPart untouched = Untouched();
  left = Fill(left - free, {kRuntime}, untouched);
  left = Fill(left, {kOtherAnonymous, kKernelState, kDelegateSetup, kDelegateWorkspace, kTfmon},
              new_mappings_);
  untouched = Untouched();
  left = Fill(Fill(left, touched_by_invokes, untouched), all_blocks, untouched);
  Guess(left, {kOtherAnonymous});
}

void Estimate::ApplyFiles(int64_t change) {
  using enum Part;
  change += unmapped_file_bytes_;
  if (change < 0) {
    const int64_t left = Drain(-change, {kModelMappings, kOtherFiles, kCode});
    Drain(Drain(left, {kUnexplained, kOtherAnonymous, kDelegateSetup}), {kTfmon});
    return;
  }
  BytesByPart untouched = Untouched();
  // Loading or invoking reads nearly all of a model and of its cache, and little else that is new.
  change = Fill(Fill(change, {kDelegateSetup, kTfmon}, new_files_), {kModelMappings}, untouched);
  Guess(change, {kOtherFiles, kCode});
}

// A detail follows its part: its new bytes are as resident as the part's new bytes.
void Estimate::UpdateDetails() {
  const auto add = [&](size_t part, Detail detail, int64_t change) {
    const PartBytes whole = breakdown_.parts[part];
    const PartBytes before = scan_.breakdown.parts[part];
    const int64_t gained = std::max(whole.reserved - before.reserved, change);
    const int64_t touched =
        std::clamp<int64_t>(whole.resident - before.resident, 0, std::max<int64_t>(gained, 0));
    const int64_t resident = change > 0 ? Proportion(change, touched, gained)
                                        : Proportion(change, before.resident, before.reserved);
    AddToPart(breakdown_, static_cast<Part>(part), detail, {resident, change});
    breakdown_.parts[part] = whole;
  };
  for (size_t index = 1; index < kDetailCount; ++index) {
    const auto detail = static_cast<Detail>(index);
    for (size_t part = 0; part < kPartCount; ++part) {
      const int64_t change =
          now_.named_blocks[index][part] - scan_.counted.named_blocks[index][part];
      // Only a scan finds a buffer that lies deep in a block, or in a mapping.
      const bool is_whole_block = detail <= Detail::kWorkspace || detail == Detail::kVariables;
      if (change > 0 || (change < 0 && is_whole_block)) add(part, detail, change);
    }
  }
  if (new_cache_bytes_ != 0)
    add(static_cast<size_t>(Part::kDelegateSetup), Detail::kWeightCache, new_cache_bytes_);
  BytesByPart left{};
  for (size_t part = 0; part < kPartCount; ++part) left[part] = breakdown_.parts[part].resident;
  for (auto& [part, detail, bytes] : breakdown_.details) {
    bytes.reserved = std::max<int64_t>(bytes.reserved, 0);
    bytes.resident = std::clamp<int64_t>(bytes.resident, 0, std::min(left[part], bytes.reserved));
    left[part] -= bytes.resident;
  }
}

}  // namespace

void EstimateBreakdown(const ScanResult& scan, const CountedMemory& now, const ProcessSize& size,
                       Breakdown& breakdown) {
  const Breakdown& measured = scan.breakdown;
  const int64_t anonymous_then = measured.anonymous_bytes.Get().value_or(0);
  const int64_t anonymous_change = size.anonymous_bytes - anonymous_then;
  const int64_t file_change = size.resident_bytes - measured.rss_bytes - anonymous_change;
  const auto copy_measured = [&] {
    breakdown.parts = measured.parts;
    breakdown.details = measured.details;
    breakdown.rss_bytes = measured.rss_bytes;
    breakdown.anonymous_bytes = measured.anonymous_bytes;
    breakdown.swapped_bytes = measured.swapped_bytes;
    breakdown.private_bytes = measured.private_bytes;
    breakdown.estimated_bytes.Set(0);
  };
  copy_measured();
  Estimate estimate(scan, now, breakdown);
  const int64_t changed =
      std::max(estimate.ApplyAccounts(), std::abs(anonymous_change)) + std::abs(file_change);
  if (changed <= SizeTolerance(size.resident_bytes) && measured.rss_bytes != 0)
    return copy_measured();

  estimate.ApplyAnonymous(anonymous_change);
  estimate.ApplyFiles(file_change);
  estimate.UpdateDetails();
  breakdown.rss_bytes = 0;
  for (PartBytes& part : breakdown.parts) {
    part.reserved = std::max(part.reserved, part.resident);
    breakdown.rss_bytes += part.resident;
  }
  breakdown.anonymous_bytes.Set(size.anonymous_bytes);
  breakdown.estimated_bytes.Set(std::min(changed, breakdown.rss_bytes));
  if (const auto bytes = measured.private_bytes.Get())
    breakdown.private_bytes.Set(
        std::clamp<int64_t>(*bytes + anonymous_change, 0, breakdown.rss_bytes));
}

}  // namespace tfmon
