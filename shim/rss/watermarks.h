// The process's size and its highest marks. These take no lock and allocate nothing, so a signal
// handler may call them.
#pragma once

#include <cstdint>

#include "buffer/format/layout.h"

namespace tfmon {

// Zeros if /proc cannot be read.
struct ProcessSize {
  int64_t mapped_bytes = 0;
  int64_t resident_bytes = 0;
  int64_t anonymous_bytes = 0;
};

// It also raises the marks.
ProcessSize MeasureProcess(Process& process);
// At the process's end, from the kernel's own mark.
void RecordHighestRss(Process& process);

}  // namespace tfmon
