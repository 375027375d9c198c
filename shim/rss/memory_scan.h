// Measures which part of the RSS each resident page belongs to, in steps of any size.
//
// A scan lists the kernel's regions, and then walks the address space upwards. It cuts each region
// into the ranges that tfmon knows and the gaps between them, and counts the pages of each in
// pagemap. The gaps of the allocator's regions form a pool, which holds the small blocks and the
// free memory.
//
// No descriptor stays open between steps, since the host may close or count it, and the kernel can
// resume maps only by formatting it again from the start. So the listing is read in one step, as
// far as the budget allows. New mappings get the lowest addresses, and come first. Beyond the part
// that was read, an earlier and longer listing serves, and beyond that only the known ranges are
// seen.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "buffer/os/page_map.h"
#include "buffer/os/process_maps.h"
#include "shim/rss/known_memory.h"

namespace tfmon {

struct ModelFileUse {
  int64_t mapped_bytes = 0;
  int64_t resident_bytes = 0;
  bool is_writable = false;
  bool was_patched = false;  // The program has written to a private mapping of the file.
};

struct ScanResult {
  Breakdown breakdown{};  // Only its figures of memory are set.
  // The bytes that the breakdown has accounted for. Later changes are estimated against these.
  CountedMemory counted;
  std::map<BlobId, ModelFileUse> model_files;  // By path.
  int64_t shared_anonymous_bytes = 0;
  int64_t shareable_bytes = 0;  // The size of the shared, writable mappings, but tfmon's.
  // These three are unknown in a scan from smaps.
  int64_t common_bytes = 0;  // Of those mappings: resident, and mapped elsewhere too.
  int64_t tfmons_anonymous_bytes = 0;
  int64_t tfmons_shared_bytes = 0;  // Of those, since a fork.
  // The allocator's pages outside counted blocks, as far as frees can have left them, and the rest.
  int64_t freed_heap_bytes = 0;
  int64_t uncounted_heap_bytes = 0;
  bool is_from_smaps = false;
  bool are_pages_unknown = false;       // Some parts are lower bounds, since pagemap is closed.
  bool are_zero_pages_unknown = false;  // It is unknown which parts hold a fork's shared pages.
};

class MemoryScan {
 public:
  // smaps gives each region's resident bytes, even where pagemap is closed. But the kernel walks
  // all of a region's pages in one read, so that no budget can bound it.
  enum class Listing : uint8_t { kMaps, kSmaps };
  struct Paths {
    const char* maps = "/proc/self/maps";
    const char* smaps = "/proc/self/smaps";
    const char* pagemap = PageMap::kOwnPath;
  };
  enum class Progress : uint8_t { kUnfinished, kFinished, kFailed };

  MemoryScan(KnownRanges& known, Paths paths) : known_(known), paths_(paths) {}

  void Start(Listing listing, bool has_swapped_pages);
  Progress Advance(WorkBudget& budget);
  // `before` and `after` are the accounts at the scan's start and end. `anonymous_bytes` is the
  // kernel's figure, which tells a fork's shared pages from the zero page. `result` holds the scan
  // before this one.
  void Finish(const CountedMemory& before, const CountedMemory& after, int64_t anonymous_bytes,
              ScanResult& result) const;

 private:
  // What a region's gaps are, as far as its line tells.
  enum class Use : uint8_t { kUnlisted, kInaccessible, kAnonymous, kHeap, kFile, kNamed };
  // In pages, from smaps.
  struct RegionPages {
    uint32_t resident = 0;
    uint32_t shared = 0;
    uint32_t written = 0;  // Anonymous or swapped.
  };
  struct ListedRegion {
    AddressRange range;
    Use use = Use::kUnlisted;
    Part part = Part::kUnexplained;  // If the region is kNamed.
    bool is_writable = false;
    bool is_shared = false;
    bool is_private_anonymous = false;
    bool has_guard_marks = false;
    Detail detail = Detail::kNone;
    BlobId model_path = 0;
    std::optional<RegionPages> pages;

    bool IsShareable() const { return is_shared && is_writable && part != Part::kTfmon; }
  };
  // Pages that are mapped elsewhere too, and anonymous, are resident unless they are the zero page.
  struct Resident {
    int64_t certain = 0;
    int64_t doubtful = 0;
  };
  // The region that the walk is in.
  struct OpenRegion {
    ListedRegion listed;
    Resident gaps;
    int64_t gap_bytes = 0;
    int64_t shared_left = 0;  // Of smaps' figure. `gaps.certain` starts as its resident bytes.
    int64_t zero_bytes = 0;
    int64_t unmeasured_bytes = 0;  // What the known ranges may hold beyond what they were given.
    int64_t block_count = 0;
    bool has_arena = false;
    bool has_stack = false;
  };
  // The range whose pages are being counted.
  struct Piece {
    AddressRange range;
    std::optional<ClassifiedRange> known;  // None for a gap.
    uintptr_t next = 0;
    uintptr_t empty_since = 0;
    uintptr_t skipped_from = 0;  // Equal to `next`, unless the last move was a skip.
    uintptr_t skip_limit = 0;
    PageBytesByState bytes;
  };
  struct Walk {
    Listing listing = Listing::kMaps;
    bool has_swapped_pages = false;
    bool is_prepared = false;
    bool is_listed = false;
    uintptr_t position = 0;  // All below this has been counted.
    uintptr_t searched = 0;  // No known range lies between `position` and this.
    uintptr_t end_of_guard = 0;
    OpenRegion region;
    std::optional<Piece> piece;
    std::optional<ClassifiedRange> after_gap;
    Breakdown certain{};  // Here Part::kAllocatorFree is the pool.
    Breakdown doubtful{};
    PageBytesByState all_pages;
    int64_t shareable_bytes = 0;
    int64_t common_bytes = 0;
    PageBytesByState tfmons_pages;
    Region smaps_sums;
    CountedMemory seen;  // The large blocks.
    std::map<BlobId, ModelFileUse> model_files;
    bool are_pages_unknown = false;
    bool are_zero_pages_unknown = false;
  };

  bool List(WorkBudget& budget);
  ListedRegion Describe(const Region& region) const;
  ListedRegion RegionFrom(uintptr_t address) const;
  void OpenNextRegion(WorkBudget& budget);
  void CloseRegion();
  void FindNextPiece(PageMap& pages, WorkBudget& budget);
  void BeginGap(AddressRange gap, PageMap& pages);
  void BeginKnown(ClassifiedRange known);
  void CountWindow(PageMap& pages, WorkBudget& budget);
  void EndPiece();
  void ResolveDoubtfulPages(int64_t anonymous_bytes, ScanResult& result) const;
  void Give(const ClassifiedRange& known, Resident resident);
  void Give(Part part, Detail detail, Resident resident, int64_t reserved);

  KnownRanges& known_;
  Paths paths_;
  std::vector<ListedRegion> regions_;
  uintptr_t listed_end_ = 0;
  std::vector<ListedRegion> earlier_regions_;
  Walk walk_;
};

}  // namespace tfmon
