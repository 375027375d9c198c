// Writes a sealed copy of a capture: only the items in use, and with checksums. The mapped file
// cannot be sealed itself, since other threads go on counting in it until the process is gone.
#pragma once

#include <cstdint>

#include "buffer/format/tables.h"

namespace tfmon {

// The tables have this release's layout, and `file` is new and empty. `freed_bytes` is the disk
// that the copy will give back. Returns 0 or an error: see file_io.h.
int WriteSealed(const Tables& tables, const Process& process, int file, uint64_t freed_bytes);

}  // namespace tfmon
