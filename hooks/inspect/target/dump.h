// A raw dump of RAM, as a debugger takes it from a board: bytes, with no header.
#pragma once

#include <memory>
#include <string>

#include "hooks/inspect/target/target.h"

namespace tfmon::inspect {

// `address` is that of the file's first byte. Throws TargetError.
std::unique_ptr<Target> OpenDump(const std::string& path, uint64_t address);

}  // namespace tfmon::inspect
