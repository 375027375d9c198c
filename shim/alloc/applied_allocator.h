// Starts the remedies of TFMON_APPLY, by putting a layer between the library's exports and glibc.
// Without that setting the layer is never installed, so it costs nothing.
#pragma once

#include "hooks/elf/loaded_object.h"
#include "shim/output/settings.h"

namespace tfmon {

// At start, inside tfmon, once the host's allocator has been chosen.
void StartApplying(const Settings& settings, LoadedObjects objects);

}  // namespace tfmon
