#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "tests/unit/core/recorder_fixture.h"

namespace tfmon {
namespace {

constexpr size_t kOps = 7;

// Keeps every figure the slow and obvious way.
struct BruteForce {
  void Change(size_t op, int64_t bytes, bool is_allocation) {
    for (report::Figures* figures : {&ops[op], &total}) {
      ++(is_allocation ? figures->allocations : figures->frees);
      figures->allocated_bytes += is_allocation ? bytes : 0;
      figures->live_bytes += is_allocation ? bytes : -bytes;
    }
    ops[op].peak_bytes = std::max(ops[op].peak_bytes, ops[op].live_bytes);
    if (total.live_bytes <= total.peak_bytes) return;
    total.peak_bytes = total.live_bytes;
    for (report::Figures& figures : ops) figures.bytes_at_peak = figures.live_bytes;
  }

  std::array<report::Figures, kOps> ops;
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
    for (size_t op = 0; op < kOps; ++op) rows_[op] = Op(static_cast<int>(op));
  }

  // As the shim does it: the hot path, and the slow one if that declines.
  void Toggle(ThreadRecorder& thread, Held& held, void* address, size_t op, size_t bytes) {
    if (held.op != kOps) {
      uint32_t* cell = recorder_.blocks.QuickCell(address);
      if (cell == nullptr ||
          !(thread.TryRemove(*cell) || thread.TryRemoveOther(recorder_, *cell))) {
        thread.Remove(recorder_, address, recorder_.blocks.Take(address));
      }
      held = {};
      return;
    }
    const AccountId account = recorder_.catalog.HeapAccount(rows_[op]);
    if (bytes >= BlockMap::kSmallLimit ||
        !thread.TryAddTo(recorder_.blocks, account, address, bytes)) {
      EXPECT_TRUE(thread.Add(recorder_, address, {account, bytes}));
    }
    held = {op, bytes};
  }

  void Drive(unsigned seed, int steps, size_t first_place, size_t places, bool is_ordered) {
    std::mt19937 random(seed);
    ThreadRecorder thread;
    thread.TakeSlot(recorder_, syscall(SYS_gettid));
    thread.AllowBatching(true);
    size_t op = 0;
    for (int step = 0; step < steps; ++step) {
      if (random() % 20 == 0) op = random() % kOps;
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

  void ExpectCounts(const report::Report& report) {
    EXPECT_FALSE(report.is_partial);
    for (size_t op = 0; op < kOps; ++op) {
      const report::Figures& heap = report.owners[rows_[op]].heap;
      EXPECT_EQ(heap.allocations, expected_.ops[op].allocations);
      EXPECT_EQ(heap.frees, expected_.ops[op].frees);
      EXPECT_EQ(heap.allocated_bytes, expected_.ops[op].allocated_bytes);
      EXPECT_EQ(heap.live_bytes, expected_.ops[op].live_bytes);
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

  std::array<RowId, kOps> rows_{};
  std::array<Held, 400> held_;
  std::mutex mutex_;
  BruteForce expected_;
};

class OneThreadTest : public AccountsTest, public testing::WithParamInterface<unsigned> {};

TEST_P(OneThreadTest, EveryFigureIsExactThoughTheBatchIsNeverPublished) {
  Drive(GetParam(), 3000, 0, 20 + 19 * GetParam(), true);
  const report::Report report = Read();
  ExpectCounts(report);
  EXPECT_EQ(report.peak_uncertainty_bytes, 0);
  EXPECT_EQ(report.total.peak_bytes, expected_.total.peak_bytes);
  for (size_t op = 0; op < kOps; ++op) {
    EXPECT_EQ(report.owners[rows_[op]].heap.peak_bytes, expected_.ops[op].peak_bytes);
    EXPECT_EQ(report.owners[rows_[op]].heap.bytes_at_peak, expected_.ops[op].bytes_at_peak);
  }
}
INSTANTIATE_TEST_SUITE_P(Seeds, OneThreadTest, testing::Range(0U, 10U));

TEST_F(AccountsTest, ThreadsThatFreeEachOthersBlocksKeepThePeakWithinItsBound) {
  DriveThreads(true);
  const report::Report report = Read();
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
  unfinished.Publish(0);
  unfinished.Apply(recorder_.catalog.HeapAccount(rows_[0]), Change::Allocation(1 << 20, false));
  const report::Report report = Read();
  ExpectCounts(report);
  EXPECT_EQ(report.total.peak_bytes, expected_.total.peak_bytes);
}

TEST_F(AccountsTest, AnUndecidedBlockCountsAsHeapUntilATensorClaimsIt) {
  ThreadRecorder thread;
  thread.TakeSlot(recorder_, 1);
  thread.AddUndecided(recorder_, Address(0), {recorder_.catalog.HeapAccount(rows_[0]), 1000});
  EXPECT_EQ(Read()[Allocator::kHeap].live_bytes, 1000);
  thread.Decide(recorder_, recorder_.catalog.FindAccount(rows_[0], AccountKind::kTensor));
  const report::Report report = Read();
  EXPECT_EQ(report[Allocator::kHeap].peak_bytes, 0);
  EXPECT_EQ(report[Allocator::kDynamic].live_bytes, 1000);
}

}  // namespace
}  // namespace tfmon
