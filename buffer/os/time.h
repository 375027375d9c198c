// The time, as tfmon reads it.
#pragma once

#include <cstdint>

namespace tfmon {

// This clock paces readings, samples and checkpoints. The tests preload one that they advance.
uint64_t MonotonicNanoseconds();
bool HasTestClock();
int64_t UnixNanoseconds();

}  // namespace tfmon
