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

Clock::Origin Clock::Origin::Now() {
  Origin origin{static_cast<uint64_t>(UnixNanoseconds()), MonotonicNanoseconds(), 0};
#ifdef __x86_64__
  origin.counter = __builtin_ia32_rdtsc();
#endif
  return origin;
}

void Clock::Backdate(Header& header, const Origin& origin) const {
  header.started_unix_nanoseconds = origin.unix_nanoseconds;
  header.clock_start = {uses_counter_ ? origin.counter : origin.nanoseconds, origin.nanoseconds};
}

void Clock::Calibrate(Header& header) const {
  const uint64_t turn = header.clock_turn + 1;
  header.clock_latest[turn & 1] = {Ticks(), MonotonicNanoseconds()};
  Store(header.clock_turn, turn, __ATOMIC_RELEASE);
}

}  // namespace tfmon
