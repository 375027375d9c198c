// Records what advice must know beside a breakdown: the state of each model's file, the interface
// to its runtime, and a folder for caches. The sampler must be locked.
#pragma once

#include <cstdint>

#include "shim/rss/memory_scan.h"

namespace tfmon {

// Call it at the start, since the environment cannot be read safely once there are threads.
void RememberCacheFolders();

// Examines the files and the runtime of the models from `first_model` on. This may read every
// loaded object's imports, so it must not run inside an invoke.
void RecordModelSurroundings(uint32_t first_model);

// Records how much of each model's file is mapped and resident. Call it when `breakdown`, which was
// made from `scan`, has become the capture's: the two must agree.
void RecordModelFiles(const ScanResult& scan, const Breakdown& breakdown, WorkBudget& budget);
// Notes which languages' runtimes are loaded. The first model brings this about by itself.
void RecordLanguages();

}  // namespace tfmon
