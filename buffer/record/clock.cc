// Chooses the source of ticks, and notes how they relate to time.
#include "buffer/record/clock.h"

#include <ctime>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "buffer/os/sync.h"

// The clock paces readings and samples, so the tests preload one that they advance themselves.
extern "C" [[gnu::weak, gnu::visibility("default")]] uint64_t tfmon_test_clock();

namespace tfmon {
namespace {

uint64_t Nanoseconds(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

bool HasInvariantCounter() {
#ifdef __x86_64__
  constexpr unsigned kPowerManagementLeaf = 0x80000007;
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid(kPowerManagementLeaf, &unused, &unused, &unused, &features) != 0 &&
         (features & (1U << 8)) != 0;
#else
  return false;
#endif
}

}  // namespace

uint64_t MonotonicNanoseconds() {
  return tfmon_test_clock != nullptr ? tfmon_test_clock() : Nanoseconds(CLOCK_MONOTONIC);
}

int64_t UnixNanoseconds() { return static_cast<int64_t>(Nanoseconds(CLOCK_REALTIME)); }

void Clock::Start(Header& header) {
  uses_counter_ = tfmon_test_clock == nullptr && HasInvariantCounter();
  header.started_unix_nanoseconds = UnixNanoseconds();
  header.clock_start = {Ticks(), MonotonicNanoseconds()};
  header.clock_latest = {header.clock_start, header.clock_start};
}

void Clock::Calibrate(Header& header) const {
  const uint64_t turn = header.clock_turn + 1;
  header.clock_latest[turn & 1] = {Ticks(), MonotonicNanoseconds()};
  Store(header.clock_turn, turn, __ATOMIC_RELEASE);
}

}  // namespace tfmon
