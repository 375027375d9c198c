// Names the frames of a call site.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

// The functions at a return address, innermost first. None if it cannot be resolved.
using FrameResolver = std::function<std::vector<std::string>(uint64_t address)>;

struct ModuleSearch {
  const ModuleInfo* module = nullptr;  // Null if none has the address, or if it is ambiguous.
  bool is_ambiguous = false;           // One library was unloaded, and another took its place.
};

// The module with the call that returns to this address.
ModuleSearch FindModule(const std::vector<ModuleInfo>& modules, uint64_t return_address);

// "libfoo.so+0x1a2b", or with no module "0x1a2b". Not escaped.
std::string ModuleAndOffset(const std::string& module_path, uint64_t offset);

// A stack's frames, as resolved or else as ModuleAndOffset. Not escaped.
std::vector<std::string> FramesOf(const Report& report, std::span<const uint64_t> addresses,
                                  const FrameResolver& resolve);

}  // namespace tfmon::report
