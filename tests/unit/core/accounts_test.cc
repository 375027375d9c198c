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

// More than a thread has entries at first. Every fourth op's blocks are a tensor's.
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
    Tallied tallied = Tallied::kNo;
    if (held.op == kOps) {
      held = {op, bytes};
      const Block block{accounts_[op], bytes};
      if (cell != nullptr && *cell == CellPage::kEmpty && thread.IsQuick(recorder_, bytes)) {
        thread.ShowRunning({.tags = {TagOf(block.account)}});
        tallied = thread.AddQuickly(*cell, bytes, Caller::kAnyone, 0);
        if (tallied != Tallied::kNo) ++quick_calls_;
        if (tallied == Tallied::kRose) tallied = thread.NoteRise(*cell);
        if (tallied == Tallied::kNo) tallied = thread.AddSmall(recorder_, *cell, block);
      }
      if (tallied == Tallied::kNo) thread.Add(recorder_, address, block);
    } else {
      if (held.bytes < BlockMap::kSmallLimit) {
        tallied = thread.RemoveQuickly(*cell);
        if (tallied != Tallied::kNo) ++quick_calls_;
        if (tallied == Tallied::kNo) tallied = thread.RemoveSmall(recorder_, *cell);
      }
      if (tallied == Tallied::kNo)
        thread.Remove(recorder_, address, recorder_.blocks.Take(address));
      held = {};
    }
    if (tallied == Tallied::kOverAllowance) thread.Flush(recorder_);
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

  // As a history reads it.
  int64_t LiveBytesOf(AccountId id) {
    PendingLevels& pending = recorder_.histories.pending;
    pending.Refresh(recorder_.storage);
    return recorder_.storage.account(id).counters.live_bytes + pending.Of(id).bytes;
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
  std::atomic<int> quick_calls_ = 0;
  std::mutex mutex_;
  BruteForce expected_;
};

class OneThreadTest : public AccountsTest, public testing::WithParamInterface<unsigned> {};

TEST_P(OneThreadTest, EveryFigureIsExactThoughPendingCountsAreNeverPublished) {
  Drive(GetParam(), 6000, 0, 20 + 19 * GetParam(), true);
  const report::Facts report = Read();
  ExpectCounts(report);
  ExpectPeaks(report);
  EXPECT_GT(quick_calls_, 200);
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
  const auto expect_exact = [&] {
    const auto report = Read();
    ExpectCounts(report);
    ExpectPeaks(report);
  };
  // Each step is read while its transaction is open, and again after that.
  const auto take_step = [&](auto step) {
    {
      Transaction unfinished(recorder_.storage);
      step(unfinished);
      expect_exact();
    }
    expect_exact();
  };
  take_step([](Transaction& transaction) { transaction.PublishTotals(0); });
  int entries_published = 0;
  recorder_.storage.At<Table::kThreads>(0).ForEachUsedPlace([&](uint32_t place) {
    take_step([&](Transaction& transaction) { transaction.PublishEntry(0, place); });
    ++entries_published;
  });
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
  PendingCounts& entry = EntriesOf(recorder_.storage, slot)[slot.PlaceOf(accounts_[0])];
  entry.allocated = entry.freed = kEarlierPairs * Tally::kOneBlock;
  for (int step = 0; step < 2 * 30; ++step) Toggle(thread, held, Address(0), 0, 0);
  EXPECT_LT(Tally::Blocks(entry.allocated), 30U);
  EXPECT_EQ(Read().total.allocations, kEarlierPairs + 30);
  EXPECT_EQ(Read().total.frees, kEarlierPairs + 30);
}

TEST_F(AccountsTest, AThreadSoonHasAnEntryForEachOfItsAccounts) {
  ThreadRecorder thread;
  thread.TakeSlot(recorder_, 1);
  const auto take_turns = [&](int rounds) {
    for (size_t turn = 0; turn < rounds * kOps; ++turn)
      Toggle(thread, held_[turn % kOps], Address(turn % kOps), turn % kOps, 8);
  };
  take_turns(40);
  const uint64_t version = recorder_.header().journal.version;
  take_turns(101);
  EXPECT_EQ(recorder_.header().journal.version, version);
  for (const AccountId account : accounts_) EXPECT_EQ(LiveBytesOf(account), 8);
}

TEST_F(AccountsTest, MorePeaksThanThereAreStampsStayExact) {
  ThreadRecorder thread;
  thread.TakeSlot(recorder_, 1);
  const auto toggle = [&](size_t place, size_t bytes) {
    Held& held = held_[place];
    const bool is_allocation = held.op == kOps;
    expected_.Change(place, static_cast<int64_t>(is_allocation ? bytes : held.bytes),
                     is_allocation);
    Toggle(thread, held, Address(place), place, bytes);
  };
  for (size_t bytes = 1; bytes < 10; ++bytes) {
    toggle(0, bytes);
    if (bytes == 5)
      recorder_.storage.At<Table::kThreads>(0).peak |= 0xFFF8 * PendingCounts::kOneStamp;
    toggle(1, bytes);
    toggle(0, 0);
    toggle(1, 0);
  }
  EXPECT_LT(recorder_.storage.At<Table::kThreads>(0).peak, 10 * PendingCounts::kOneStamp);
  EXPECT_EQ(Read().total.peak_bytes, 18);
  ExpectCounts(Read());
}

TEST_F(AccountsTest, AReadingSkipsThreadsThatSleepAndStillCountsThem) {
  std::vector<ThreadRecorder> threads(400);
  for (size_t index = 0; index < threads.size(); ++index) {
    threads[index].TakeSlot(recorder_, syscall(SYS_gettid));
    Toggle(threads[index], held_[index], Address(index), 0, 100);
  }
  EXPECT_LT(recorder_.histories.pending.Refresh(recorder_.storage), 50U);
  EXPECT_EQ(LiveBytesOf(accounts_[0]), 400 * 100);
  for (size_t index = 0; index < 300; ++index)
    Toggle(threads[index], held_[index], Address(index), 0, 0);
  EXPECT_EQ(LiveBytesOf(accounts_[0]), 100 * 100);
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
