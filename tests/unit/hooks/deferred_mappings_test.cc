#include "hooks/heap/deferred_mappings.h"

#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <thread>

namespace tfmon {
namespace {

TEST(DeferredMappingsTest, RefusesPastItsCapacityAndLosesNothing) {
  const auto queue = std::make_unique<DeferredMappings>();
  for (uintptr_t call = 0; call < DeferredMappings::kCapacity; ++call)
    ASSERT_TRUE(queue->Push({{call, 0}}));
  EXPECT_FALSE(queue->Push({}));
  uintptr_t taken = 0;
  while (const auto call = queue->Take()) ASSERT_EQ(call->range.begin, taken++);
  EXPECT_EQ(taken, DeferredMappings::kCapacity);
}

TEST(DeferredMappingsTest, KeepsEachThreadsOrder) {
  constexpr uintptr_t kCalls = 3 * DeferredMappings::kCapacity;
  const auto queue = std::make_unique<DeferredMappings>();
  const auto push = [&](uintptr_t thread) {
    for (uintptr_t call = 0; call < kCalls; ++call) {
      while (!queue->Push({{call, thread}})) std::this_thread::yield();
    }
  };
  std::array threads{std::thread(push, 0), std::thread(push, 1)};
  for (std::array<uintptr_t, 2> next{}; next[0] + next[1] < 2 * kCalls;) {
    if (const auto call = queue->Take()) {
      EXPECT_EQ(call->range.begin, next.at(call->range.end)++);
    } else {
      std::this_thread::yield();
    }
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace tfmon
