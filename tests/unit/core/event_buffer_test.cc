#include <thread>
#include <vector>

#include "tests/unit/core/recorder_fixture.h"

namespace tfmon {
namespace {

class EventBufferTest : public RecorderTest {
 protected:
  void Open(uint64_t capacity, WhenFull when_full) {
    ASSERT_TRUE(events_.Open(recorder_.storage, recorder_.clock, capacity, when_full));
  }
  EventBuffer::Handle Begin(int64_t mark, EventType type = EventType::kGeneral) {
    return events_.BeginEvent({.metadata1 = mark,
                               .metadata2 = -mark,
                               .subject = recorder_.catalog.Intern("tag"),
                               .type = type});
  }
  EventWindow Window() const { return {recorder_.storage, recorder_.header()}; }
  Event At(uint64_t index) const { return Window().At(index).value_or(Event{}); }
  std::vector<int64_t> MarksAfterAdding(int count) {
    for (int mark = 0; mark < count; ++mark)
      events_.AddEvent({.metadata1 = mark, .type = EventType::kGeneral});
    std::vector<int64_t> marks(Window().Size());
    for (size_t index = 0; index < marks.size(); ++index) marks[index] = At(index).metadata1;
    return marks;
  }

  EventBuffer& events_ = recorder_.events;
};

TEST_F(EventBufferTest, OverwriteKeepsTheNewestOldestFirst) {
  Open(3, WhenFull::kOverwrite);
  EXPECT_EQ(MarksAfterAdding(7), (std::vector<int64_t>{4, 5, 6}));
  EXPECT_EQ(Window().Lost(), 4U);
  EXPECT_FALSE(Window().At(3));
}

TEST_F(EventBufferTest, DropKeepsTheOldest) {
  Open(3, WhenFull::kDrop);
  EXPECT_EQ(MarksAfterAdding(7), (std::vector<int64_t>{0, 1, 2}));
  EXPECT_EQ(Window().Lost(), 4U);
  EXPECT_EQ(events_.EndEvent(Begin(9)), Event::kStillOpen);
}

TEST_F(EventBufferTest, GrowDoublesAndLosesNothing) {
  Open(3, WhenFull::kGrow);
  EXPECT_EQ(MarksAfterAdding(7), (std::vector<int64_t>{0, 1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(recorder_.storage.Capacity(Table::kEvents), 12U);
  EXPECT_TRUE(events_.HasFilled());
}

TEST_F(EventBufferTest, EndSetsTheTimeAndOnlyTheMetadataGiven) {
  Open(4, WhenFull::kOverwrite);
  const auto handle = Begin(5);
  EXPECT_EQ(At(0).value, Event::kStillOpen);
  const int64_t second = 77;
  events_.EndEvent(handle, nullptr, &second);
  EXPECT_GE(At(0).value, 0);
  EXPECT_EQ(At(0).metadata1, 5);
  EXPECT_EQ(At(0).metadata2, 77);
  EXPECT_EQ(recorder_.storage.Blob(At(0).subject), "tag");
}

TEST_F(EventBufferTest, EndingAnOverwrittenEventHarmsNoOther) {
  Open(1, WhenFull::kOverwrite);
  const auto overwritten = Begin(1);
  Begin(2);
  const int64_t other = 99;
  events_.EndEvent(overwritten, &other);
  EXPECT_EQ(At(0).metadata1, 2);
  EXPECT_EQ(At(0).value, Event::kStillOpen);
}

TEST_F(EventBufferTest, DisabledItRecordsNothing) {
  Open(4, WhenFull::kOverwrite);
  events_.SetEnabled(false);
  EXPECT_EQ(Begin(1), EventBuffer::kNoEvent);
  EXPECT_TRUE(MarksAfterAdding(2).empty());
}

TEST_F(EventBufferTest, SpansOtherThanOpInvokesCarryAUsageAtBothEnds) {
  Open(4, WhenFull::kOverwrite);
  const MemoryUsage before{1, 2, 3, 4};
  const MemoryUsage after{5, 6, 7, 8};
  EventBuffer::AddUsage(recorder_.storage, recorder_.clock, before);
  const auto prepare = Begin(0, EventType::kOpPrepare);
  const auto invoke = Begin(0, EventType::kOpInvoke);
  EventBuffer::AddUsage(recorder_.storage, recorder_.clock, after);
  events_.EndEvent(invoke);
  events_.EndEvent(prepare);
  EXPECT_TRUE(Window().Usage(At(0).usage[0]) == before);
  EXPECT_TRUE(Window().Usage(At(0).usage[1]) == after);
  EXPECT_FALSE(Window().Usage(At(1).usage[1]));
}

TEST_F(EventBufferTest, ThreadsThatLapEachOtherTearNoEvent) {
  Open(8, WhenFull::kOverwrite);
  const auto work = [&](int64_t first) {
    for (int64_t mark = first; mark < first + 3000; ++mark) {
      events_.EndEvent(Begin(mark));
      const Event event = At(mark % 8);
      EXPECT_EQ(event.metadata1, -event.metadata2);
    }
  };
  std::thread other(work, 10'000);
  work(0);
  other.join();
  EXPECT_GE(Window().Lost(), 6000U - 8);
}

TEST(PackedShapeTest, KeepsWhatFitsAndCallsTheRestUnknown) {
  const Shape image{4, {1, 1080, 1920, 3}};
  EXPECT_EQ(Unpack(Pack(image)).dims, image.dims);
  EXPECT_EQ(Unpack(Pack(Shape{0})).rank, 0);
  EXPECT_EQ(Unpack(Pack(Shape{3, {1 << 30, 1 << 30, 1 << 30}})).rank, -1);
}

TEST(MemoryUsageTest, AddsAndSubtracts) {
  const MemoryUsage small{1000, 2'000'000, 1'500'000, 3'000'000};
  const MemoryUsage twice = small + small;
  EXPECT_EQ(twice.in_use_allocated_bytes, 3'000'000);
  EXPECT_EQ((small - twice).mem_footprint_kb, -1000);
}

TEST(MemoryUsageTest, TheFootprintIsInKibibytesAndThePrivateOneInBytes) {
  ASSERT_TRUE(MemoryUsage::IsSupported());
  const std::vector<char> touched(16 << 20, 1);
  const MemoryUsage usage = GetMemoryUsage();
  EXPECT_GE(usage.mem_footprint_kb * 1024, std::ssize(touched));
  EXPECT_LT(usage.mem_footprint_kb, std::ssize(touched));
  EXPECT_GE(usage.private_footprint_bytes, usage.mem_footprint_kb * 1024);
}

}  // namespace
}  // namespace tfmon
