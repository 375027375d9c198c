#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "buffer/history/pending_levels.h"
#include "tests/unit/core/recorder_fixture.h"

namespace tfmon {
namespace {

// More than there are entries. Every fourth op's blocks are a tensor's.
constexpr size_t kOps = 80;
constexpr Allocator AllocatorOfOp(size_t op) {
  return op % 4 == 3 ? Allocator::kDynamic : Allocator::kHeap;
}

// Keeps every figure the slow and obvious way.
struct BruteForce {
  void Change(size_t op, int64_t bytes, bool is_allocation) {
    report::Figures& allocator = allocators[static_cast<size_t>(AllocatorOfOp(op))];
    for (report::Figures* figures : {&ops[op], &allocator, &total}) {
      ++(is_allocation ? figures->allocations : figures->frees);
      figures->allocated_bytes += is_allocation ? bytes : 0;
      figures->live_bytes += is_allocation ? bytes : -bytes;
    }
    ops[op].peak_bytes = std::max(ops[op].peak_bytes, ops[op].live_bytes);
    allocator.peak_bytes = std::max(allocator.peak_bytes, allocator.live_bytes);
    if (total.live_bytes <= total.peak_bytes) return;
    total.peak_bytes = total.live_bytes;
    for (report::Figures& figures : ops) figures.bytes_at_peak = figures.live_bytes;
  }

  std::array<report::Figures, kOps> ops;
  std::array<report::Figures, kAllocatorCount> allocators;
  report::Figures total;
};

class AccountsTest : public RecorderTest {
 protected:
  struct Held {
    size_t op = kOps;  // None.
    size_t bytes = 0;
  };

  void SetUp() override {
    RecorderTest::SetUp();
    recorder_.AllowQuickPaths(UINT64_MAX);
    for (size_t op = 0; op < kOps; ++op) {
      const bool is_heap = AllocatorOfOp(op) == Allocator::kHeap;
      accounts_[op] = recorder_.catalog.FindAccount(
          Op(static_cast<int>(op)), is_heap ? AccountKind::kHeap : AccountKind::kTensor);
    }
  }

  // As the shim does it: the hot path, and the slow one if that declines.
  void Toggle(ThreadRecorder& thread, Held& held, void* address, size_t op, size_t bytes) {
    uint32_t* cell = recorder_.blocks.QuickCell(address);
    if (held.op == kOps) {
      if (cell == nullptr || *cell != CellPage::kEmpty || bytes >= BlockMap::kSmallLimit ||
          !thread.TryOpenPending(recorder_, accounts_[op])) {
        EXPECT_TRUE(thread.Add(recorder_, address, {accounts_[op], bytes}));
      } else if (!thread.AddToPending(*cell, bytes)) {
        thread.Flush(recorder_);
      }
      thread.OpenQuickPath(recorder_, Caller::kAnyone);
      held = {op, bytes};
      return;
    }
    const bool is_small = held.bytes < BlockMap::kSmallLimit && *cell != 0;
    if (is_small && !ThreadRecorder::IsOfOpenPending(thread.TallyOf(*cell)) &&
        thread.TryRemoveFromOtherPending(*cell)) {
      ++frees_to_other_entries_;
    } else if (!is_small || !thread.TryOpenPending(recorder_, accounts_[held.op])) {
      thread.Remove(recorder_, address, recorder_.blocks.Take(address));
    } else if (!thread.RemoveFromPending(*cell, thread.TallyOf(*cell))) {
      thread.Flush(recorder_);
    }
    held = {};
  }

  void Drive(unsigned seed, int steps, size_t first_place, size_t places, bool is_ordered) {
    std::mt19937 random(seed);
    ThreadRecorder thread;
    thread.TakeSlot(recorder_, syscall(SYS_gettid));

    size_t op = 0;
    for (int step = 0; step < steps; ++step) {
      if (random() % 20 == 0) op = random() % (seed % 2 == 0 ? 7 : kOps);
      const size_t place = first_place + random() % places;
      const size_t bytes = random() % (random() % 30 == 0 ? 8000 : 300);
      std::unique_lock lock(mutex_);
      Held& held = held_[place];
      const bool is_allocation = held.op == kOps;
      expected_.Change(is_allocation ? op : held.op,
                       static_cast<int64_t>(is_allocation ? bytes : held.bytes), is_allocation);
      if (!is_ordered) lock.unlock();
      Toggle(thread, held, Address(place), op, bytes);
    }
  }

  report::Figures FiguresOf(const report::Facts& report, size_t op) {
    const report::Owner& owner = report.owners[Op(static_cast<int>(op))];
    return owner[AllocatorOfOp(op)];
  }

  void ExpectCounts(const report::Facts& report) {
    EXPECT_FALSE(report.is_partial);
    for (size_t op = 0; op < kOps; ++op) {
      const report::Figures figures = FiguresOf(report, op);
      EXPECT_EQ(figures.allocations, expected_.ops[op].allocations);
      EXPECT_EQ(figures.frees, expected_.ops[op].frees);
      EXPECT_EQ(figures.allocated_bytes, expected_.ops[op].allocated_bytes);
      EXPECT_EQ(figures.live_bytes, expected_.ops[op].live_bytes);
    }
  }

  void ExpectPeaks(const report::Facts& report) {
    EXPECT_EQ(report.peak_uncertainty_bytes, 0);
    EXPECT_EQ(report.total.peak_bytes, expected_.total.peak_bytes);
    for (const Allocator allocator : {Allocator::kHeap, Allocator::kDynamic}) {
      EXPECT_EQ(report[allocator].peak_bytes,
                expected_.allocators[static_cast<size_t>(allocator)].peak_bytes);
    }
    for (size_t op = 0; op < kOps; ++op) {
      EXPECT_EQ(FiguresOf(report, op).peak_bytes, expected_.ops[op].peak_bytes);
      EXPECT_EQ(FiguresOf(report, op).bytes_at_peak, expected_.ops[op].bytes_at_peak);
    }
  }

  void DriveThreads(bool shares_blocks) {
    std::vector<std::thread> threads;
    threads.reserve(4);
    for (unsigned index = 0; index < 4; ++index) {
      threads.emplace_back([=, this] {
        Drive(index, 5000, shares_blocks ? 0 : index * 100, shares_blocks ? 400 : 100,
              shares_blocks);
      });
    }
    for (std::thread& thread : threads) thread.join();
  }

  std::array<AccountId, kOps> accounts_{};
  std::array<Held, 400> held_;
  std::atomic<int> frees_to_other_entries_ = 0;
  std::mutex mutex_;
  BruteForce expected_;
};

class OneThreadTest : public AccountsTest, public testing::WithParamInterface<unsigned> {};

TEST_P(OneThreadTest, EveryFigureIsExactThoughPendingCountsAreNeverPublished) {
  Drive(GetParam(), 6000, 0, 20 + 19 * GetParam(), true);
  const report::Facts report = Read();
  ExpectCounts(report);
  ExpectPeaks(report);
  EXPECT_GT(frees_to_other_entries_, 100);
}
INSTANTIATE_TEST_SUITE_P(Seeds, OneThreadTest, testing::Range(0U, 20U));

TEST_F(AccountsTest, ThreadsThatFreeEachOthersBlocksKeepThePeakWithinItsBound) {
  DriveThreads(true);
  const report::Facts report = Read();
  ExpectCounts(report);
  EXPECT_LE(std::abs(report.total.peak_bytes - expected_.total.peak_bytes),
            report.peak_uncertainty_bytes);
}

TEST_F(AccountsTest, ThreadsThatRunFreelyLoseNoCount) {
  DriveThreads(false);
  ExpectCounts(Read());
}

TEST_F(AccountsTest, AChangeThatAKillInterruptsIsUndone) {
  Drive(1, 500, 0, 50, true);
  Transaction unfinished(recorder_.storage);
  unfinished.Apply(accounts_[0], Change::Allocation(1 << 20, false));
  const report::Facts report = Read();
  ExpectCounts(report);
  ExpectPeaks(report);
}

TEST_F(AccountsTest, AKillAnywhereInAPublicationLosesNothing) {
  Drive(2, 5000, 0, 50, true);
  const ThreadSlot& slot = recorder_.storage.At<Table::kThreads>(0);
  int entries_published = 0;
  for (uint32_t step = 1; step <= ThreadSlot::kEntries; ++step) {
    const uint32_t entry = (slot.open_entry + step) % ThreadSlot::kEntries;
    if (slot.pending[entry].IsEmpty()) continue;
    Transaction unfinished(recorder_.storage);
    unfinished.PublishEntry(0, entry);
    const report::Facts report = Read();
    ExpectCounts(report);
    ExpectPeaks(report);
    ++entries_published;
  }
  EXPECT_GT(entries_published, 3);
}

TEST_F(AccountsTest, ACountThatWouldOverflowItsEntryIsPublished) {
  constexpr int64_t kEarlierPairs = (1 << 23) - 10;
  ThreadRecorder thread;
  thread.TakeSlot(recorder_, 1);
  // Empty blocks never drift, so only their count can fill the entry.
  Held held;
  for (int step = 0; step < 2; ++step) Toggle(thread, held, Address(0), 0, 0);
  ThreadSlot& slot = recorder_.storage.At<Table::kThreads>(0);
  PendingCounts& entry = slot.pending[slot.open_entry];
  entry.allocated = entry.freed = kEarlierPairs * Tally::kOneBlock;
  for (int step = 0; step < 2 * 30; ++step) Toggle(thread, held, Address(0), 0, 0);
  EXPECT_LT(Tally::Blocks(entry.allocated), 30U);
  EXPECT_EQ(Read().total.allocations, kEarlierPairs + 30);
  EXPECT_EQ(Read().total.frees, kEarlierPairs + 30);
}

TEST_F(AccountsTest, TwoAccountsWithTheSamePlacesNeedNoPublication) {
  constexpr size_t kRival = ThreadSlot::kEntries;
  ASSERT_EQ(accounts_[kRival] - accounts_[0], ThreadSlot::kEntries);
  ThreadRecorder thread;
  thread.TakeSlot(recorder_, 1);
  std::array<Held, 2> held;
  const auto take_turns = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      Toggle(thread, held[0], Address(0), 0, 100);
      Toggle(thread, held[1], Address(1), kRival, 30);
    }
  };
  take_turns(10);
  const uint64_t version = recorder_.header().journal.version;
  take_turns(101);
  EXPECT_EQ(recorder_.header().journal.version, version);
  const PendingLevels pending(recorder_.storage);
  const auto live_bytes_of = [&](AccountId id) {
    return recorder_.storage.account(id).counters.live_bytes + pending.Of(id).bytes;
  };
  EXPECT_EQ(live_bytes_of(accounts_[0]), 100);
  EXPECT_EQ(live_bytes_of(accounts_[kRival]), 30);
}

TEST_F(AccountsTest, AnUndecidedBlockCountsAsHeapUntilATensorClaimsIt) {
  ThreadRecorder thread;
  thread.TakeSlot(recorder_, 1);
  thread.AddUndecided(recorder_, Address(0), {accounts_[0], 1000});
  EXPECT_EQ(Read()[Allocator::kHeap].live_bytes, 1000);
  thread.Decide(recorder_, accounts_[3]);
  const report::Facts report = Read();
  EXPECT_EQ(report[Allocator::kHeap].peak_bytes, 0);
  EXPECT_EQ(report[Allocator::kDynamic].live_bytes, 1000);
}

}  // namespace
}  // namespace tfmon
