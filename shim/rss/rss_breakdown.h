// Splits the process's resident memory into parts.
//
// smaps gives each region's resident bytes. Within a region, the ranges that tfmon knows are
// measured page by page. What is left of the allocator's regions holds the small blocks, whose
// sizes the accounts know, and the rest of that is free.
#pragma once

#include <optional>

#include "buffer/os/page_map.h"
#include "buffer/os/process_maps.h"
#include "shim/rss/known_memory.h"

namespace tfmon {

class RssSplitter {
 public:
  // Sets the breakdown's figures of memory.
  RssSplitter(const KnownMemory& known, PageMap& pages, Breakdown& breakdown);

  // In the order of their addresses.
  void Add(const Region& region);
  // False if pages could not be read, so that some parts are lower bounds.
  bool Finish();
  // A region changed while the list was read, so that the kernel gave it again.
  bool is_torn() const { return is_torn_; }
  // The kernel marks both kinds alike, so it is unknown which parts hold the shared ones.
  bool has_zero_pages_among_shared() const { return has_zero_pages_among_shared_; }

 private:
  // A region, less the claims that have been measured.
  struct Rest {
    int64_t resident;
    int64_t reserved;
    int64_t shared;         // Of the resident bytes.
    int64_t uncertain = 0;  // What the claims may hold beyond what they were given.
    int64_t claim_count = 0;
    bool has_arena = false;
    bool has_stack = false;
  };

  std::optional<Claim> ClaimOnWhole(const Region& region) const;
  void GiveWhole(const Region& region, const Claim& claim);
  bool IsAllocators(const Region& region, const Rest& rest) const;
  void Split(const Region& region);
  bool HasZeroPagesAmongShared(const Region& region);
  int64_t ResidentIn(const Region& region, AddressRange range, Rest& rest);
  void ExamineGap(const Region& region, AddressRange gap, Rest& rest);
  void Give(Part part, int64_t resident, uint64_t reserved, Detail detail = Detail::kNone);
  void Draw(Part part, int64_t resident, int64_t reserved);

  const KnownMemory& known_;
  PageMap& pages_;
  Breakdown& breakdown_;
  PartBytes pool_{};  // The allocator's regions, less their large blocks.
  uintptr_t end_of_guard_ = 0;
  AddressRange previous_;
  bool is_exact_ = true;
  bool is_torn_ = false;
  bool has_zero_pages_among_shared_ = false;
};

}  // namespace tfmon
