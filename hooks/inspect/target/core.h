// Reads an ELF core file, as the kernel or gcore writes it. Nothing in the file is trusted.
#pragma once

#include <memory>
#include <string>

#include "hooks/inspect/target/target.h"

namespace tfmon::inspect {

// Throws TargetError if the file is no core, or is damaged.
std::unique_ptr<Target> OpenCore(const std::string& path, const ShowProgress& show_progress);

}  // namespace tfmon::inspect
