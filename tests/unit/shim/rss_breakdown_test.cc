// The splitting of made-up regions, whose pages a file in pagemap's format describes.
#include "shim/rss/rss_breakdown.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string>

namespace tfmon {
namespace {

constexpr uint64_t kWritten = uint64_t{1} << 63 | uint64_t{1} << 56;
constexpr uint64_t kZeroOrShared = uint64_t{1} << 63;
constexpr uint64_t kGuard = uint64_t{1} << 62 | uint64_t{1} << 58;
// Where a thread's arena may begin, on any word size.
constexpr uintptr_t kStart = 64 << 20;

class RssSplitterTest : public testing::Test {
 protected:
  void TearDown() override { close(file_); }

  static AddressRange Pages(size_t first, size_t count) {
    return {kStart + first * PageBytes(), kStart + (first + count) * PageBytes()};
  }
  static int64_t Bytes(size_t pages) { return static_cast<int64_t>(pages * PageBytes()); }

  void Mark(size_t first, size_t count, uint64_t entry) const {
    for (size_t page = first; page < first + count; ++page) {
      ASSERT_EQ(pwrite(file_, &entry, 8, static_cast<off_t>((kStart / PageBytes() + page) * 8)), 8);
    }
  }

  // Returns whether it was exact.
  bool Split(Region region, bool has_pagemap = true) {
    region.is_accessible = true;
    const std::string path = has_pagemap ? "/proc/self/fd/" + std::to_string(file_) : "";
    PageMap pages(path.c_str());
    RssSplitter splitter(known_, pages, breakdown_);
    splitter.Add(region);
    return splitter.Finish();
  }

  int file_ = memfd_create("pagemap", 0);
  KnownMemory known_{
      .claims = {{Pages(10, 20), Part::kArenas}, {Pages(30, 20), Part::kDelegateSetup}},
      .is_tfmons = [](uintptr_t) { return false; },
      .has_had_blocks_near = [](uintptr_t) { return true; }};
  Breakdown breakdown_{};
};

TEST_F(RssSplitterTest, TheZeroPageIsNobodys) {
  Mark(10, 20, kZeroOrShared);
  Mark(30, 20, kWritten);
  EXPECT_TRUE(Split({.range = Pages(10, 40), .resident_bytes = Bytes(20)}));
  EXPECT_EQ(breakdown_[Part::kArenas].resident, 0);
  EXPECT_EQ(breakdown_[Part::kDelegateSetup].resident, Bytes(20));
}

TEST_F(RssSplitterTest, ARegionThatGrewWhileItWasReadCountsOnce) {
  PageMap pages("");
  RssSplitter splitter(known_, pages, breakdown_);
  splitter.Add({.range = Pages(100, 10), .is_accessible = true, .resident_bytes = Bytes(10)});
  splitter.Add({.range = Pages(110, 5), .is_accessible = true, .resident_bytes = Bytes(5)});
  EXPECT_FALSE(splitter.is_torn());
  splitter.Add({.range = Pages(110, 6), .is_accessible = true, .resident_bytes = Bytes(6)});
  EXPECT_TRUE(splitter.is_torn());
  EXPECT_EQ(breakdown_.rss_bytes, Bytes(15));
}

TEST_F(RssSplitterTest, PagesThatAForkSharesAreResident) {
  Mark(10, 20, kZeroOrShared);
  Mark(30, 20, 0);
  Mark(30, 5, kWritten);
  EXPECT_TRUE(
      Split({.range = Pages(10, 40), .resident_bytes = Bytes(25), .shared_bytes = Bytes(20)}));
  EXPECT_EQ(breakdown_[Part::kArenas].resident, Bytes(20));
  EXPECT_EQ(breakdown_[Part::kDelegateSetup].resident, Bytes(5));
}

TEST_F(RssSplitterTest, WithoutPagemapEachPartGetsWhatItMustHold) {
  EXPECT_FALSE(Split({.range = Pages(10, 40), .resident_bytes = Bytes(34)}, false));
  EXPECT_EQ(breakdown_[Part::kArenas].resident, Bytes(14));
  EXPECT_EQ(breakdown_[Part::kDelegateSetup].resident, Bytes(14));
  EXPECT_EQ(breakdown_[Part::kUnexplained].resident, Bytes(6));
}

TEST_F(RssSplitterTest, AnArenaIsKnownByItsPlaceAndItsBlocks) {
  Split({.range = Pages(0, 10), .resident_bytes = Bytes(8)});
  EXPECT_EQ(breakdown_[Part::kAllocatorFree].resident, Bytes(8));
  known_.has_had_blocks_near = [](uintptr_t) { return false; };
  Split({.range = Pages(0, 10), .resident_bytes = Bytes(3)});
  EXPECT_EQ(breakdown_[Part::kUnexplained].resident, Bytes(3));
}

TEST_F(RssSplitterTest, AStackIsKnownByItsMarkedGuard) {
  Mark(10, 40, kWritten);
  Mark(50, 1, kGuard);
  Split({.range = Pages(10, 100), .resident_bytes = Bytes(47)});
  EXPECT_EQ(breakdown_[Part::kStacks].resident, Bytes(7));
}

}  // namespace
}  // namespace tfmon
