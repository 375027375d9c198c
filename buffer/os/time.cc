#include "buffer/os/time.h"

#include <ctime>

extern "C" [[gnu::weak, gnu::visibility("default")]] uint64_t tfmon_test_clock();

namespace tfmon {
namespace {

uint64_t Nanoseconds(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

}  // namespace

bool HasTestClock() { return tfmon_test_clock != nullptr; }

uint64_t MonotonicNanoseconds() {
  return HasTestClock() ? tfmon_test_clock() : Nanoseconds(CLOCK_MONOTONIC);
}

int64_t UnixNanoseconds() { return static_cast<int64_t>(Nanoseconds(CLOCK_REALTIME)); }

}  // namespace tfmon
