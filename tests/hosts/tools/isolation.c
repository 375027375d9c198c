// Preloaded after tfmon, this keeps the machine's speed and its other processes out of the results.
//
// tfmon's clock moves by a microsecond at each reading, or by TEST_CLOCK_STEP nanoseconds, and
// otherwise only when the program calls advance_test_clock. The cgroup, whose figures are those of
// all its processes, cannot be found unless TEST_SEES_CGROUP is set.
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static uint64_t nanoseconds = 1000000000;
static uint64_t reading_step = 1000;

__attribute__((constructor)) static void ReadStep(void) {
  const char* step = getenv("TEST_CLOCK_STEP");
  if (step) reading_step = strtoull(step, NULL, 10);
}

uint64_t advance_test_clock(uint64_t step) {
  return __atomic_add_fetch(&nanoseconds, step, __ATOMIC_RELAXED);
}

uint64_t tfmon_test_clock(void) { return advance_test_clock(reading_step); }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved names.
int open(const char* path, int flags, ...) {
  va_list list;
  va_start(list, flags);
  const int has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = has_mode ? va_arg(list, mode_t) : 0;
  va_end(list);
  const int is_hidden = strcmp(path, "/proc/self/cgroup") == 0 && !getenv("TEST_SEES_CGROUP");
  return openat(AT_FDCWD, is_hidden ? "" : path, flags, mode);
}
