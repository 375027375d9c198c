// Scans and estimates of a made-up process, which files in the kernel's formats describe.
#include "shim/rss/memory_scan.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <sstream>
#include <string>

#include "shim/rss/breakdown_estimate.h"

namespace tfmon {
namespace {

using Listing = MemoryScan::Listing;

constexpr uint64_t kWritten = uint64_t{1} << 63 | uint64_t{1} << 56;
constexpr uint64_t kZeroOrShared = uint64_t{1} << 63;
constexpr uint64_t kGuard = uint64_t{1} << 62 | uint64_t{1} << 58;
// A thread's arena may begin here, on any word size.
constexpr uintptr_t kStart = 64 << 20;

AddressRange Pages(size_t first, size_t count) {
  return {kStart + first * PageBytes(), kStart + (first + count) * PageBytes()};
}
int64_t Bytes(size_t pages) { return static_cast<int64_t>(pages * PageBytes()); }

struct MadeUpRanges : KnownRanges {
  std::optional<ClassifiedRange> Find(AddressRange& within, WorkBudget& /*budget*/) override {
    for (ClassifiedRange known : ranges) {
      known.range = {std::max(known.range.begin, within.begin),
                     std::min(known.range.end, within.end)};
      if (known.range.begin < known.range.end) return known;
    }
    within.begin = within.end;
    return std::nullopt;
  }
  bool HasHadBlocksNear(uintptr_t /*address*/) const override { return has_had_blocks; }

  std::vector<ClassifiedRange> ranges{{Pages(10, 20), Part::kArenas},
                                      {Pages(30, 20), Part::kDelegateSetup}};
  bool has_had_blocks = true;
};

struct MemoryFile {
  ~MemoryFile() { close(descriptor); }

  int descriptor = memfd_create("made up", 0);
  std::string path = "/proc/self/fd/" + std::to_string(descriptor);
};

class MadeUpProcess : public testing::Test {
 protected:
  MadeUpProcess() { EXPECT_EQ(ftruncate64(pagemap_.descriptor, int64_t{1} << 33), 0); }

  void Mark(size_t first, size_t count, uint64_t entry) const {
    const std::vector<uint64_t> entries(count, entry);
    ASSERT_EQ(pwrite64(pagemap_.descriptor, entries.data(), 8 * count,
                       static_cast<off64_t>((kStart / PageBytes() + first) * 8)),
              static_cast<ssize_t>(8 * count));
  }

  void AddRegion(AddressRange range, size_t resident_pages, size_t shared_pages = 0,
                 const char* name = "") {
    std::ostringstream heading;
    heading << std::hex << range.begin << '-' << range.end << " rw-p 00000000 00:00 0  " << name
            << '\n';
    const std::string details = "Rss: " + std::to_string(Bytes(resident_pages) / 1024) +
                                " kB\nShared_Dirty: " + std::to_string(Bytes(shared_pages) / 1024) +
                                " kB\n";
    for (const auto& [file, text] :
         {std::pair(&maps_, heading.str()), std::pair(&smaps_, heading.str() + details)})
      ASSERT_EQ(write(file->descriptor, text.data(), text.size()), std::ssize(text));
    anonymous_bytes_ += Bytes(resident_pages);
  }

  const Breakdown& Scan(
      Listing listing, WorkBudget (*budget_of_step)() = [] { return WorkBudget::ForStep(); }) {
    scan_.Start(listing, false);
    for (steps_ = 1;; ++steps_) {
      WorkBudget budget = listing == Listing::kSmaps ? WorkBudget::Unlimited() : budget_of_step();
      const MemoryScan::Progress progress = scan_.Advance(budget);
      EXPECT_NE(progress, MemoryScan::Progress::kFailed);
      if (progress != MemoryScan::Progress::kUnfinished) break;
    }
    scan_.Finish(counted_, counted_, anonymous_bytes_, result_);
    return result_.breakdown;
  }

  MemoryFile maps_;
  MemoryFile smaps_;
  MemoryFile pagemap_;
  MadeUpRanges known_;
  MemoryScan scan_{known_, {maps_.path.c_str(), smaps_.path.c_str(), pagemap_.path.c_str()}};
  CountedMemory counted_;
  int64_t anonymous_bytes_ = 0;
  int steps_ = 0;
  ScanResult result_;
};

class MemoryScanTest : public MadeUpProcess, public testing::WithParamInterface<Listing> {};
INSTANTIATE_TEST_SUITE_P(, MemoryScanTest, testing::Values(Listing::kMaps, Listing::kSmaps));

TEST_P(MemoryScanTest, TheZeroPageIsNobodys) {
  Mark(10, 20, kZeroOrShared);
  Mark(30, 20, kWritten);
  AddRegion(Pages(10, 40), 20);
  const Breakdown& breakdown = Scan(GetParam());
  EXPECT_EQ(breakdown[Part::kArenas].resident, 0);
  EXPECT_EQ(breakdown[Part::kDelegateSetup].resident, Bytes(20));
  EXPECT_FALSE(result_.are_pages_unknown || result_.are_zero_pages_unknown);
}

TEST_P(MemoryScanTest, PagesThatAForkSharesAreResident) {
  Mark(10, 20, kZeroOrShared);
  Mark(30, 5, kWritten);
  AddRegion(Pages(10, 40), 25, 20);
  const Breakdown& breakdown = Scan(GetParam());
  EXPECT_EQ(breakdown[Part::kArenas].resident, Bytes(20));
  EXPECT_EQ(breakdown[Part::kDelegateSetup].resident, Bytes(5));
}

TEST_P(MemoryScanTest, SharedPagesBesideZeroPagesAreInDoubt) {
  known_.ranges = {{Pages(0, 1000), Part::kArenas}, {Pages(1000, 1000), Part::kDelegateSetup}};
  Mark(0, 2000, kZeroOrShared);
  AddRegion(Pages(0, 2000), 1000, 1000);
  EXPECT_EQ(Scan(GetParam()).rss_bytes, Bytes(1000));
  EXPECT_TRUE(result_.are_zero_pages_unknown);
}

TEST_P(MemoryScanTest, ARegionThatGrewWhileItWasListedCountsOnce) {
  Mark(100, 16, kWritten);
  AddRegion(Pages(100, 10), 10);
  AddRegion(Pages(110, 5), 5);
  AddRegion(Pages(110, 6), 6);
  EXPECT_EQ(Scan(GetParam()).rss_bytes, Bytes(15));
}

TEST_P(MemoryScanTest, AnArenaIsKnownByItsPlaceAndItsBlocks) {
  Mark(0, 8, kWritten);
  AddRegion(Pages(0, 10), 8);
  EXPECT_EQ(Scan(GetParam())[Part::kAllocatorFree].resident, Bytes(8));
  known_.has_had_blocks = false;
  EXPECT_EQ(Scan(GetParam())[Part::kUnexplained].resident, Bytes(8));
}

TEST_P(MemoryScanTest, AStackIsKnownByItsMarkedGuard) {
  Mark(10, 40, kWritten);
  Mark(50, 1, kGuard);
  Mark(103, 7, kWritten);
  AddRegion(Pages(10, 100), 47);
  EXPECT_EQ(Scan(GetParam())[Part::kStacks].resident, Bytes(7));
}

TEST_P(MemoryScanTest, ABlockHasOnlyItsOwnBytesOfAPage) {
  known_.ranges = {{{kStart + 100, kStart + 100 + 5 * PageBytes()}, Part::kArenas}};
  Mark(0, 3, kWritten);
  AddRegion(Pages(0, 10), 3, 0, "[heap]");
  const Breakdown& breakdown = Scan(GetParam());
  EXPECT_EQ(breakdown[Part::kArenas].resident, Bytes(3) - 100);
  EXPECT_EQ(breakdown[Part::kAllocatorFree].resident, 100);
}

TEST_F(MadeUpProcess, WithoutPagemapEachPartGetsWhatItMustHold) {
  ASSERT_EQ(ftruncate(pagemap_.descriptor, 0), 0);
  AddRegion(Pages(10, 40), 34);
  const Breakdown& breakdown = Scan(Listing::kSmaps);
  EXPECT_TRUE(result_.are_pages_unknown);
  EXPECT_EQ(breakdown[Part::kArenas].resident, Bytes(14));
  EXPECT_EQ(breakdown[Part::kDelegateSetup].resident, Bytes(14));
  EXPECT_EQ(breakdown[Part::kUnexplained].resident, Bytes(6));
}

TEST_F(MadeUpProcess, AStepReadsLessThan64Kilobytes) {
  constexpr size_t kPages = 40'000;
  known_.ranges = {{Pages(0, kPages), Part::kArenas}};
  Mark(0, kPages, kWritten);
  AddRegion(Pages(0, kPages), kPages);
  EXPECT_EQ(Scan(Listing::kMaps)[Part::kArenas].resident, Bytes(kPages));
  EXPECT_GT(steps_, static_cast<int>(8 * kPages / 64'000));
}

TEST_F(MadeUpProcess, AVastReservationIsProbedAndItsUsedEndsAreFound) {
  if (sizeof(void*) < 8) GTEST_SKIP() << "The reservation needs 64-bit addresses.";
  constexpr size_t kPages = 1 << 28;
  known_.ranges = {{Pages(0, kPages), Part::kOtherAnonymous}};
  Mark(0, 3000, kWritten);
  Mark(kPages - 5000, 5000, kWritten);
  AddRegion(Pages(0, kPages), 8000);
  EXPECT_EQ(Scan(Listing::kMaps, WorkBudget::ForLoadOrEnd).rss_bytes, Bytes(8000));
  EXPECT_EQ(steps_, 1);
}

TEST_F(MadeUpProcess, RegionsBeyondAStepsListingComeFromAnEarlierOne) {
  constexpr size_t kRegions = 3000;
  known_.ranges.clear();
  Mark(0, kRegions, kWritten);
  for (size_t page = 0; page < kRegions; ++page) AddRegion(Pages(page, 1), 1, 0, "[stack]");
  EXPECT_LT(Scan(Listing::kMaps)[Part::kStacks].resident, Bytes(kRegions / 2));
  EXPECT_EQ(Scan(Listing::kMaps, WorkBudget::Unlimited)[Part::kStacks].resident, Bytes(kRegions));
  for (int scan = 0; scan < 2; ++scan)
    EXPECT_EQ(Scan(Listing::kMaps)[Part::kStacks].resident, Bytes(kRegions));
}

// The sizes are in megabytes. The scan saw 10 of the application's, 5 free and 20 of code.
class BreakdownEstimateTest : public testing::Test {
 protected:
  static constexpr int64_t kMegabyte = 1'000'000;

  BreakdownEstimateTest() {
    Breakdown& measured = scan_.breakdown;
    measured[Part::kApplicationHeap] = {10 * kMegabyte, 10 * kMegabyte};
    measured[Part::kAllocatorFree] = {5 * kMegabyte, 5 * kMegabyte};
    measured[Part::kCode] = {20 * kMegabyte, 40 * kMegabyte};
    measured[Part::kModelMappings] = {0, 8 * kMegabyte};
    measured.rss_bytes = 35 * kMegabyte;
    measured.anonymous_bytes.Set(15 * kMegabyte);
    SetLive(Part::kApplicationHeap, 10);
    scan_.counted = now_;
  }

  void SetLive(Part part, int64_t megabytes) {
    now_.heap[static_cast<size_t>(part)] = megabytes * kMegabyte;
  }

  void Estimate(int64_t anonymous, int64_t files) {
    EstimateBreakdown(scan_, now_, {0, (anonymous + files) * kMegabyte, anonymous * kMegabyte},
                      breakdown_);
    EXPECT_EQ(breakdown_.rss_bytes, (anonymous + files) * kMegabyte);
  }
  int64_t ResidentIn(Part part) const { return breakdown_[part].resident / kMegabyte; }

  ScanResult scan_;
  CountedMemory now_;
  Breakdown breakdown_{.invokes = 1};
};

TEST_F(BreakdownEstimateTest, WithNoChangeNothingIsEstimated) {
  Estimate(15, 20);
  EXPECT_EQ(breakdown_.estimated_bytes.Get(), 0);
}

TEST_F(BreakdownEstimateTest, ALoadAndItsFirstInvoke) {
  SetLive(Part::kDelegateSetup, 20);
  SetLive(Part::kArenas, 30);
  now_.named_blocks[static_cast<size_t>(Detail::kPackedWeights)]
                   [static_cast<size_t>(Part::kDelegateSetup)] = 18 * kMegabyte;
  Estimate(10 + 20 + 12, 20 + 8 + 2);
  EXPECT_EQ(ResidentIn(Part::kDelegateSetup), 20);
  EXPECT_EQ(ResidentIn(Part::kArenas), 12);
  EXPECT_EQ(ResidentIn(Part::kModelMappings), 8);
  EXPECT_EQ(ResidentIn(Part::kCode), 22);
  EXPECT_EQ(breakdown_.details[0].bytes.resident, 18 * kMegabyte);
  EXPECT_GE(breakdown_.estimated_bytes.Get(), 37 * kMegabyte);
}

TEST_F(BreakdownEstimateTest, GrowthThatNoAccountExplainsIsUnexplained) {
  Estimate(115, 20);
  EXPECT_EQ(ResidentIn(Part::kUnexplained), 100);
  EXPECT_EQ(ResidentIn(Part::kAllocatorFree), 5);
}

TEST_F(BreakdownEstimateTest, FreedBlocksAreRetainedOnlyAsFarAsTheKernelStillCountsThem) {
  SetLive(Part::kApplicationHeap, 2);
  Estimate(12, 20);
  EXPECT_EQ(ResidentIn(Part::kApplicationHeap), 2);
  EXPECT_EQ(ResidentIn(Part::kAllocatorFree), 10);
}

}  // namespace
}  // namespace tfmon
