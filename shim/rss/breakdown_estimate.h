// Brings a scan's breakdown up to date, in a time that no size of the process changes.
//
// The kernel's counters say by how much the anonymous and the file pages have changed since the
// scan, and the accounts say which parts have got or freed blocks. For example, if a delegate has
// got 20 MB, an arena 8 MB, and the anonymous pages have grown by 25 MB, then the delegate is given
// 20 MB and the arena 5 MB, since an arena is not touched when it is allocated. The result always
// sums to the kernel's figure, and says how much of it was placed in this way.
#pragma once

#include "buffer/os/process_size.h"
#include "shim/rss/memory_scan.h"

namespace tfmon {

// Sets the figures of memory in `breakdown`. `scan` may be empty. If the changes are within the
// error of the kernel's counters, the scan's own figures are kept.
void EstimateBreakdown(const ScanResult& scan, const CountedMemory& now, const ProcessSize& size,
                       Breakdown& breakdown);

}  // namespace tfmon
