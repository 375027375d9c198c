// Preloaded after tfmon under callgrind, this marks the turns that are counted, and gives tfmon a
// clock that moves as it would in a real run: by BENCH_UNIT_NANOSECONDS for each unit of work. What
// the clock paces (spans, readings and logs) is then counted as often as it really happens.
#include <stdint.h>
#include <stdlib.h>
#include <valgrind/callgrind.h>

enum { kReadingNanoseconds = 25 };

static uint64_t nanoseconds = 1000000000;
static uint64_t unit_nanoseconds;

__attribute__((constructor)) static void ReadUnit(void) {
  const char* unit = getenv("BENCH_UNIT_NANOSECONDS");
  if (unit) unit_nanoseconds = strtoull(unit, NULL, 10);
}

uint64_t tfmon_test_clock(void) { return nanoseconds += kReadingNanoseconds; }

void pass_units(long units) { nanoseconds += units * unit_nanoseconds; }

void begin_counting(void) {
  CALLGRIND_START_INSTRUMENTATION;
  CALLGRIND_ZERO_STATS;
}

// Writes a profile of what came since the last call, or forgets that.
void dump_counts(int is_kept) {
  if (is_kept) CALLGRIND_DUMP_STATS;
  CALLGRIND_ZERO_STATS;
}

void stop_counting(void) { CALLGRIND_STOP_INSTRUMENTATION; }

void end_counting(void) {
  dump_counts(1);
  stop_counting();
}
