// Reads a running process through /proc, without stopping it or changing its memory.
//
// process_vm_readv pins the pages that it reads, which gives a forked worker its own copy of each.
// /proc/PID/mem does not. It would fault in an absent page, so pagemap is asked first.
#pragma once

#include <memory>

#include "hooks/inspect/target/target.h"

namespace tfmon::inspect {

// Throws TargetError, which says how to get a permission that is missing.
std::unique_ptr<Target> OpenProcess(int pid);

}  // namespace tfmon::inspect
