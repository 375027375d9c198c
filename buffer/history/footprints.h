// Writes readings of the footprint into a capture. The library does so for its own process, and
// `tfmon run` for one that it watches from outside. One writer at a time.
#pragma once

#include <cstdint>

#include "buffer/file/storage.h"
#include "buffer/format/footprint.h"

namespace tfmon {

struct FootprintReading {
  int64_t bytes = 0;
  int64_t highest_bytes = 0;  // Since the reading before.
  int64_t shared_bytes = 0;   // Of `bytes`: what other processes have too.
  int64_t counted_bytes = 0;  // Live in blocks.
  int64_t rss_bytes = 0;
  int64_t highest_rss_bytes = 0;  // The kernel's, since the process's start.
};

void AddFootprintOverTime(Storage& storage, uint64_t ticks, const FootprintReading& reading);
// `invoke` is the number, from 0, of the invoke that has just ended.
void AddFootprintAfterInvoke(Storage& storage, uint64_t invoke, const FootprintReading& reading);
// The series needs one reading in every other window: each of the first 64 invokes, and then 32
// each time that the run doubles.
uint64_t NextInvokeToRead(uint64_t invoke);
// A fork's readings begin anew.
void ForgetFootprints(Storage& storage);

// A process that has not used TFLite gets a capture once it is large, or long-lived. `own_bytes`
// leaves out what it has inherited.
bool IsWorthACapture(int64_t own_bytes, uint64_t age_nanoseconds);

}  // namespace tfmon
