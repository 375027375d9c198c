// Chooses the source of ticks, and notes how they relate to time.
#include "buffer/history/clock.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "buffer/os/sync.h"

namespace tfmon {
namespace {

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

void Clock::Start(Header& header) {
  uses_counter_ = !HasTestClock() && HasInvariantCounter();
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
