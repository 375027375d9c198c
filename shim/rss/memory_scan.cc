#include "shim/rss/memory_scan.h"

#include <algorithm>
#include <utility>

#include "buffer/format/mapped_files.h"

namespace tfmon {
namespace {

constexpr size_t kLargestStackGuard = 64 << 10;
constexpr size_t kChunkHeaderBytes = 2 * sizeof(void*);
// glibc's HEAP_MAX_SIZE. Each heap of a thread's arena starts at a multiple of it.
constexpr uintptr_t kArenaHeapBytes = sizeof(void*) == 8 ? 64 << 20 : 1 << 20;
// Runtimes reserve terabytes, whose entries would take minutes to read. After this many bytes with
// no page, a piece is only probed. Pages that the probes miss show as a difference from statm.
constexpr uintptr_t kLeastEmptyRunToSkip = 32 << 20;
// Fewer shared or zero pages than this are not worth a note.
constexpr int64_t kLeastDoubtfulBytes = 1 << 20;
// An allocator has this much for its own tables, or in huge pages that it has only begun to use.
constexpr int64_t kMostAllocatorSlackBytes = 4 << 20;

// What each piece of work is charged, in nanoseconds.
constexpr int64_t kListedByteCost = 5;
constexpr int64_t kPagemapReadCost = 1000;
constexpr int64_t kEntryCost = 4;
constexpr int64_t kPresentPageCost = 13;
constexpr int64_t kPieceCost = 150;

int64_t BytesOfPages(uint32_t pages) { return int64_t{pages} * static_cast<int64_t>(PageBytes()); }
int64_t SizeOf(AddressRange range) { return static_cast<int64_t>(range.size()); }
int64_t TimesShare(int64_t bytes, double share) {
  return static_cast<int64_t>(static_cast<double>(bytes) * share);
}

}  // namespace

void MemoryScan::Start(Listing listing, bool has_swapped_pages) {
  ResetInPlace(walk_);
  walk_.listing = listing;
  walk_.has_swapped_pages = has_swapped_pages;
  known_.Restart();
}

MemoryScan::ListedRegion MemoryScan::Describe(const Region& region) const {
  ListedRegion listed{.range = region.range,
                      .use = !region.is_accessible     ? Use::kInaccessible
                             : region.IsFile()         ? Use::kFile
                             : region.name == "[heap]" ? Use::kHeap
                                                       : Use::kAnonymous,
                      .is_writable = region.is_writable,
                      .is_shared = region.is_shared,
                      .is_private_anonymous = region.inode == 0 && !region.name.starts_with("[v"),
                      .has_guard_marks = region.has_guard_marks};
  if (walk_.listing == Listing::kSmaps) {
    const auto pages = [](int64_t bytes) { return static_cast<uint32_t>(bytes / PageBytes()); };
    listed.pages = {pages(region.resident_bytes), pages(region.shared_bytes),
                    pages(region.anonymous_bytes + region.swapped_bytes)};
  }
  if (listed.use == Use::kInaccessible) return listed;
  const auto name_it = [&](Part part, Detail detail = Detail::kNone) {
    listed.use = Use::kNamed;
    listed.part = part;
    listed.detail = detail;
    return listed;
  };
  std::string_view path = region.name;
  if (path.starts_with("[stack")) return name_it(Part::kStacks);
  if (path.starts_with("[v") || path == "[sigpage]") return name_it(Part::kCode);
  if (listed.use != Use::kFile) return listed;
  listed.model_path = known_.ModelAt(path);
  if (listed.model_path != 0) return name_it(Part::kModelMappings);
  path = WithoutDeletedMark(path);
  if (path.size() != region.name.size() && known_.ModelAt(path) != 0)
    return name_it(Part::kModelMappings);
  if (const auto use = UseOfMappedFile(path)) return name_it(use->first, use->second);
  return listed;
}

bool MemoryScan::List(WorkBudget& budget) {
  const auto end_of = [](const std::vector<ListedRegion>& regions) {
    return regions.empty() ? 0 : regions.back().range.end;
  };
  if (end_of(regions_) >= end_of(earlier_regions_)) regions_.swap(earlier_regions_);
  regions_.clear();
  const auto add = [&](const Region& region) {
    // The kernel gives a region again if it has grown between two reads.
    if (region.range.begin < end_of(regions_)) return;
    regions_.push_back(Describe(region));
    Region& sums = walk_.smaps_sums;
    sums.resident_bytes += region.resident_bytes;
    sums.shared_bytes += region.shared_bytes;
    sums.anonymous_bytes += region.anonymous_bytes;
    sums.proportional_bytes += region.proportional_bytes;
    sums.swapped_bytes += region.swapped_bytes;
    sums.private_dirty_bytes += region.private_dirty_bytes;
  };
  const auto go_on = [&](size_t bytes) {
    budget.Charge(static_cast<int64_t>(bytes) * kListedByteCost, bytes);
    return !budget.IsSpent();
  };
  const bool is_smaps = walk_.listing == Listing::kSmaps;
  const bool is_whole = ForEachRegion(is_smaps ? paths_.smaps : paths_.maps, add, go_on);
  listed_end_ = is_whole ? UINTPTR_MAX : end_of(regions_);
  if (is_whole) earlier_regions_.clear();
  return is_whole || (!is_smaps && !regions_.empty());
}

// Gives the listed region that holds the address, from there on, or else the hole up to the next.
MemoryScan::ListedRegion MemoryScan::RegionFrom(uintptr_t address) const {
  const bool is_fresh = address < listed_end_;
  const std::vector<ListedRegion>& regions = is_fresh ? regions_ : earlier_regions_;
  const auto next = std::partition_point(regions.begin(), regions.end(), [&](const auto& region) {
    return region.range.end <= address;
  });
  if (next == regions.end()) return {{address, UINTPTR_MAX}};
  if (next->range.begin > address) return {{address, next->range.begin}};
  ListedRegion region = *next;
  region.range.begin = address;
  if (!is_fresh) region.pages.reset();
  return region;
}

void MemoryScan::OpenNextRegion(WorkBudget& budget) {
  budget.Charge(kPieceCost);
  ListedRegion listed = RegionFrom(walk_.position);
  const bool may_be_own = listed.is_writable && listed.use != Use::kHeap &&
                          (listed.is_shared || listed.is_private_anonymous);
  if (may_be_own && known_.IsTfmons(listed.range.begin, budget)) {
    listed.use = Use::kNamed;
    listed.part = Part::kTfmon;
    listed.detail = Detail::kNone;
  }
  walk_.region = {.listed = listed};
  if (listed.IsShareable()) walk_.shareable_bytes += SizeOf(listed.range);
  if (listed.pages) {
    walk_.region.gaps.certain = BytesOfPages(listed.pages->resident);
    walk_.region.shared_left = BytesOfPages(listed.pages->shared);
  }
  if (listed.model_path == 0) return;
  ModelFileUse& file = walk_.model_files[listed.model_path];
  file.mapped_bytes += SizeOf(listed.range);
  file.is_writable = file.is_writable || listed.is_writable;
  if (!listed.pages) return;
  file.resident_bytes += BytesOfPages(listed.pages->resident);
  file.was_patched = file.was_patched || listed.pages->written != 0;
}

void MemoryScan::CloseRegion() {
  OpenRegion& region = walk_.region;
  const ListedRegion& listed = region.listed;
  const bool is_guard = listed.use == Use::kInaccessible && listed.is_private_anonymous &&
                        listed.range.size() <= kLargestStackGuard;
  walk_.end_of_guard = is_guard ? listed.range.end : 0;
  if (listed.pages &&
      std::min(region.zero_bytes, BytesOfPages(listed.pages->shared)) >= kLeastDoubtfulBytes)
    walk_.are_zero_pages_unknown = true;
  if (const int64_t unmeasured = std::min(region.unmeasured_bytes, region.gaps.certain)) {
    walk_.are_pages_unknown = true;
    Give(Part::kUnexplained, Detail::kNone, {unmeasured}, 0);
    region.gaps.certain -= unmeasured;
  }

  int64_t reserved = std::max(region.gap_bytes, region.gaps.certain);
  const bool is_allocators =
      known_.IsAllocatorGlibcs() ? region.has_arena : region.block_count != 0;
  Part part = Part::kUnexplained;
  if (listed.use == Use::kNamed) {
    part = listed.part;
  } else if (listed.use == Use::kFile) {
    part = Part::kOtherFiles;
  } else if (listed.use == Use::kHeap || (listed.use == Use::kAnonymous && is_allocators)) {
    part = Part::kAllocatorFree;
  } else if (region.has_stack) {
    part = Part::kStacks;
  } else {
    // A block that is mapped singly is rounded up to pages.
    const int64_t rounding =
        std::min(region.gaps.certain, region.block_count * static_cast<int64_t>(PageBytes()));
    Give(Part::kAllocatorOverhead, Detail::kNone, {rounding}, rounding);
    region.gaps.certain -= rounding;
    reserved -= rounding;
  }
  Give(part, listed.detail, region.gaps, reserved);
}

void MemoryScan::BeginGap(AddressRange gap, PageMap& pages) {
  OpenRegion& region = walk_.region;
  const Use use = region.listed.use;
  walk_.position = gap.end;
  if (use == Use::kUnlisted || use == Use::kInaccessible) return;
  region.gap_bytes += SizeOf(gap);
  // The kernel joins neighbours that have the same flags, so an arena or a stack can begin wherever
  // a known range has ended. A block that is mapped singly has only its header before it.
  const uintptr_t begin = RoundUpToPages(gap.begin);
  if (use == Use::kAnonymous && !region.has_arena && begin + kChunkHeaderBytes < gap.end) {
    // From glibc 2.42 on, a stack's guard is a marked page of its own mapping.
    if (begin == walk_.end_of_guard || region.listed.has_guard_marks) {
      region.has_stack = true;
    } else if (begin % kArenaHeapBytes == 0 && known_.HasHadBlocksNear(begin)) {
      region.has_arena = true;
    } else {
      region.has_stack = region.has_stack || pages.IsGuard(begin, walk_.has_swapped_pages);
    }
  }
  // With smaps, the gaps hold what the known ranges leave.
  if (!region.listed.pages)
    walk_.piece = Piece{gap, std::nullopt, gap.begin, gap.begin, gap.begin, gap.end};
}

void MemoryScan::BeginKnown(ClassifiedRange known) {
  OpenRegion& region = walk_.region;
  const ListedRegion& listed = region.listed;
  const AddressRange range = known.range;
  walk_.position = walk_.searched = range.end;
  if (known.kind == ClassifiedRange::Kind::kBlock) {
    ++region.block_count;
    const auto part = static_cast<size_t>(known.part);
    walk_.seen.heap[part] += SizeOf(range);
    walk_.seen.named_blocks[static_cast<size_t>(known.detail)][part] += SizeOf(range);
    // file_backed_weights has put a file in the block's place.
    if (listed.detail == Detail::kWeightCache) known.detail = listed.detail;
  } else if (listed.use == Use::kInaccessible) {
    // Only a block proves that an earlier listing is out of date. smaps knows of protected pages.
    if (range.size() == listed.range.size())
      Give(known.part, known.detail, {std::exchange(region.gaps.certain, 0)}, 0);
    return;
  } else if (listed.use == Use::kNamed && known.kind != ClassifiedRange::Kind::kAnonymousMapping) {
    known.part = listed.part;
    known.detail = listed.detail;
  }
  if (listed.pages) {
    if (range.size() == listed.range.size() || listed.pages->resident == 0)
      return Give(known, {region.gaps.certain});
    if (BytesOfPages(listed.pages->resident) == SizeOf(listed.range))
      return Give(known, {SizeOf(range)});
  }
  walk_.piece = Piece{range, known, range.begin, range.begin, range.begin, range.end};
}

void MemoryScan::FindNextPiece(PageMap& pages, WorkBudget& budget) {
  budget.Charge(kPieceCost);
  if (walk_.after_gap) return BeginKnown(*std::exchange(walk_.after_gap, std::nullopt));
  const uintptr_t end = walk_.region.listed.range.end;
  AddressRange rest{walk_.searched, end};
  walk_.after_gap = known_.Find(rest, budget);
  walk_.searched = walk_.after_gap ? walk_.after_gap->range.begin : rest.begin;
  if ((walk_.after_gap || walk_.searched == end) && walk_.searched != walk_.position)
    BeginGap({walk_.position, walk_.searched}, pages);
}

// A long empty run is crossed in skips of an eighth of its length so far. A skip never covers more
// than half of the way to the piece's end, or to a probe that found pages, so both are approached
// as in a bisection.
void MemoryScan::CountWindow(PageMap& pages, WorkBudget& budget) {
  Piece& piece = *walk_.piece;
  const uintptr_t window_bytes = PageMap::kWindowPages * PageBytes();
  const uintptr_t first_page = piece.next & -PageBytes();
  const AddressRange window{piece.next,
                            first_page + std::min(window_bytes, piece.range.end - first_page)};
  const std::optional<PageBytesByState> bytes = pages.Count(window);
  if (!bytes) {
    // At worst, all of the region's absent pages are in this piece.
    if (const ListedRegion& listed = walk_.region.listed; listed.pages) {
      const int64_t absent = SizeOf(listed.range) - BytesOfPages(listed.pages->resident);
      walk_.region.unmeasured_bytes += std::min(SizeOf(piece.range), absent);
      piece.bytes = {.private_anonymous = std::max<int64_t>(SizeOf(piece.range) - absent, 0)};
    }
    return EndPiece();
  }
  budget.Charge(bytes->Present() / static_cast<int64_t>(PageBytes()) * kPresentPageCost);
  const bool is_empty = bytes->Present() + bytes->swapped == 0;
  if (!is_empty && piece.skipped_from != piece.next) {
    piece.skip_limit = std::exchange(piece.next, piece.skipped_from);
    return;
  }
  piece.bytes += *bytes;
  piece.next = piece.skipped_from = window.end;
  if (piece.next == piece.range.end) return EndPiece();
  if (!is_empty) piece.empty_since = piece.next;
  if (piece.next >= piece.skip_limit) piece.skip_limit = piece.range.end;
  if (const uintptr_t run = piece.next - piece.empty_since; run >= kLeastEmptyRunToSkip)
    piece.next += std::min(run / 8, (piece.skip_limit - piece.next) / 2) & -window_bytes;
}

void MemoryScan::EndPiece() {
  Piece piece = *std::exchange(walk_.piece, std::nullopt);
  OpenRegion& region = walk_.region;
  PageBytesByState& bytes = piece.bytes;
  // The huge zero page is marked as a file's.
  if (region.listed.is_private_anonymous &&
      (!piece.known || piece.known->kind != ClassifiedRange::Kind::kFileMapping))
    bytes.shared_anonymous += std::exchange(bytes.shared_file, 0);
  Resident resident{bytes.Present() - bytes.shared_anonymous, bytes.shared_anonymous};
  if (region.listed.pages) {
    // smaps counts the pages that a fork shares, and not the zero page.
    const int64_t shared = std::min(resident.doubtful, region.shared_left);
    region.shared_left -= shared;
    region.zero_bytes += resident.doubtful - shared;
    resident = {resident.certain + shared};
  } else if (region.listed.model_path != 0) {
    ModelFileUse& file = walk_.model_files[region.listed.model_path];
    file.resident_bytes += bytes.Present();
    file.was_patched =
        file.was_patched || bytes.private_anonymous + bytes.shared_anonymous + bytes.swapped != 0;
  }
  walk_.all_pages += bytes;
  if (region.listed.IsShareable()) walk_.common_bytes += bytes.shared_file;
  if ((piece.known ? piece.known->part : region.listed.part) == Part::kTfmon)
    walk_.tfmons_pages += bytes;
  if (piece.known) return Give(*piece.known, resident);
  region.gaps.certain += resident.certain;
  region.gaps.doubtful += resident.doubtful;
}

void MemoryScan::Give(const ClassifiedRange& known, Resident resident) {
  if (OpenRegion& region = walk_.region; region.listed.pages) {
    resident.certain = std::min(resident.certain, region.gaps.certain);
    region.gaps.certain -= resident.certain;
  }
  Give(known.part, known.detail, resident, SizeOf(known.range));
}

void MemoryScan::Give(Part part, Detail detail, Resident resident, int64_t reserved) {
  if (resident.certain != 0 || reserved != 0)
    AddToPart(walk_.certain, part, detail, {resident.certain, reserved});
  if (resident.doubtful != 0) AddToPart(walk_.doubtful, part, detail, {resident.doubtful, 0});
}

MemoryScan::Progress MemoryScan::Advance(WorkBudget& budget) {
  PageMap pages(paths_.pagemap);
  if (!walk_.is_listed) {
    if (walk_.listing == Listing::kMaps && !pages.IsReadable()) return Progress::kFailed;
    if (!walk_.is_prepared) {
      walk_.is_prepared = known_.Prepare(budget);
      // The listing cannot be resumed, so it gets a step of its own unless much of this one is
      // left.
      if (!walk_.is_prepared || !budget.IsHalfLeft()) return Progress::kUnfinished;
    }
    if (!List(budget)) return Progress::kFailed;
    walk_.is_listed = true;
  }
  for (size_t charged_bytes = 0; !budget.IsSpent();) {
    if (walk_.piece) {
      CountWindow(pages, budget);
    } else if (walk_.position < walk_.region.listed.range.end) {
      FindNextPiece(pages, budget);
    } else {
      CloseRegion();
      walk_.region = {};
      if (walk_.position == UINTPTR_MAX) return Progress::kFinished;
      OpenNextRegion(budget);
    }
    if (const size_t bytes = pages.bytes_read() - std::exchange(charged_bytes, pages.bytes_read()))
      budget.Charge(kPagemapReadCost + static_cast<int64_t>(bytes / sizeof(uint64_t)) * kEntryCost,
                    bytes);
  }
  return Progress::kUnfinished;
}

// The kernel's count of anonymous pages has those that a fork shares, and not the zero page.
void MemoryScan::ResolveDoubtfulPages(int64_t anonymous_bytes, ScanResult& result) const {
  Breakdown& breakdown = result.breakdown;
  const PageBytesByState& all = walk_.all_pages;
  const int64_t shared =
      std::clamp<int64_t>(anonymous_bytes - all.private_anonymous, 0, all.shared_anonymous);
  result.are_zero_pages_unknown = std::min(shared, all.shared_anonymous - shared) >=
                                  std::max(kLeastDoubtfulBytes, anonymous_bytes / 50);
  // Less than that is the error of the kernel's counter, or a change during the scan.
  const bool are_all_zero = !result.are_zero_pages_unknown && shared < all.shared_anonymous / 2;
  result.shared_anonymous_bytes = are_all_zero ? 0 : shared;
  const double share = static_cast<double>(result.shared_anonymous_bytes) /
                       static_cast<double>(std::max<int64_t>(all.shared_anonymous, 1));
  for (size_t part = 0; part < kPartCount; ++part)
    breakdown.parts[part].resident += TimesShare(walk_.doubtful.parts[part].resident, share);
  for (const auto& [part, detail, bytes] : walk_.doubtful.details) {
    if (detail == Detail::kNone) break;
    const int64_t resident = TimesShare(bytes.resident, share);
    AddToPart(breakdown, static_cast<Part>(part), detail, {resident, 0});
    breakdown.parts[part].resident -= resident;
  }
  breakdown.anonymous_bytes.Set(all.private_anonymous + result.shared_anonymous_bytes);
  // Before Linux 6.15, a marked guard page reads as a swapped one.
  breakdown.swapped_bytes.Set(walk_.has_swapped_pages ? all.swapped : 0);
  breakdown.private_bytes.Set(all.private_anonymous + all.private_file);
}

void MemoryScan::Finish(const CountedMemory& before, const CountedMemory& after,
                        int64_t anonymous_bytes, ScanResult& result) const {
  const int64_t most_freed =
      result.freed_heap_bytes + after.freed_bytes - result.counted.freed_bytes;
  result.model_files = walk_.model_files;
  result.shareable_bytes = walk_.shareable_bytes;
  result.common_bytes = walk_.common_bytes;
  // The pages that tfmon has only read are the zero page, unless a fork shares most of the process.
  const bool is_mostly_shared = walk_.all_pages.private_anonymous < anonymous_bytes / 2;
  result.tfmons_shared_bytes = is_mostly_shared ? walk_.tfmons_pages.shared_anonymous : 0;
  result.tfmons_anonymous_bytes = walk_.tfmons_pages.private_anonymous + result.tfmons_shared_bytes;
  result.are_pages_unknown = walk_.are_pages_unknown;
  result.are_zero_pages_unknown = walk_.are_zero_pages_unknown;
  Breakdown& breakdown = result.breakdown = walk_.certain;
  result.is_from_smaps = walk_.listing == Listing::kSmaps;
  if (result.is_from_smaps) {
    const Region& sums = walk_.smaps_sums;
    result.shared_anonymous_bytes =
        std::max<int64_t>(sums.anonymous_bytes - sums.private_dirty_bytes, 0);
    breakdown.anonymous_bytes.Set(sums.anonymous_bytes);
    breakdown.pss_bytes.Set(sums.proportional_bytes);
    breakdown.swapped_bytes.Set(sums.swapped_bytes);
    breakdown.private_bytes.Set(sums.resident_bytes - sums.shared_bytes);
  } else {
    ResolveDoubtfulPages(anonymous_bytes, result);
  }

  // The pool holds the small blocks, whose sizes the accounts know, and the rest of it is free.
  PartBytes pool = std::exchange(breakdown[Part::kAllocatorFree], {});
  const auto draw = [&](Part part, int64_t resident, int64_t reserved) {
    resident = std::clamp<int64_t>(resident, 0, pool.resident);
    AddToPart(breakdown, part, Detail::kNone, {resident, std::max(resident, reserved)});
    pool = {pool.resident - resident, pool.reserved - reserved};
  };
  // Blocks that came during the scan may lie behind it, and those that went may lie ahead of it.
  // Neither is a small block, so the scan accounts for the lower figure and the rest is estimated.
  CountedMemory& counted = result.counted = after;
  counted.live_blocks = std::min(before.live_blocks, after.live_blocks);
  counted.named_blocks = walk_.seen.named_blocks;
  int64_t small_total = 0;
  for (size_t part = 0; part < kPartCount; ++part) {
    counted.heap[part] =
        std::max(std::min(before.heap[part], after.heap[part]), walk_.seen.heap[part]);
    small_total += counted.heap[part] - walk_.seen.heap[part];
  }
  // Pages that are swapped out or were never touched leave less than the blocks need.
  const double share = small_total > pool.resident
                           ? static_cast<double>(pool.resident) / static_cast<double>(small_total)
                           : 1;
  for (size_t part = 0; part < kPartCount; ++part) {
    const int64_t bytes = counted.heap[part] - walk_.seen.heap[part];
    draw(static_cast<Part>(part), TimesShare(bytes, share), bytes);
  }
  const int64_t padding = counted.live_blocks * counted.padding_per_block;
  draw(Part::kAllocatorOverhead, padding, padding);
  // Blocks that were not counted cannot be told from free memory. But free memory grows only by
  // what is freed, so more than that is in blocks whose calls have bypassed tfmon.
  result.freed_heap_bytes =
      counted.are_blocks_whole ? std::clamp<int64_t>(most_freed, 0, pool.resident) : 0;
  result.uncounted_heap_bytes = pool.resident - result.freed_heap_bytes;
  if (counted.are_blocks_whole && result.uncounted_heap_bytes < kMostAllocatorSlackBytes)
    result.uncounted_heap_bytes = 0;
  draw(Part::kUnexplained, result.uncounted_heap_bytes, result.uncounted_heap_bytes);
  draw(counted.are_blocks_whole ? Part::kAllocatorFree : Part::kUnexplained, pool.resident,
       pool.reserved);
  for (const PartBytes& part : breakdown.parts) breakdown.rss_bytes += part.resident;
}

}  // namespace tfmon
