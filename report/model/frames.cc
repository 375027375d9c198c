// Finds the module of a return address, and names frames that have no symbol.
#include "report/model/frames.h"

#include "report/model/names.h"
#include "report/model/python_frames.h"
#include "report/strings/units.h"

namespace tfmon::report {

ModuleSearch FindModule(const std::vector<ModuleInfo>& modules, uint64_t return_address) {
  // The call is the instruction before, which may be the last of its module.
  const uint64_t call = return_address - 1;
  const ModuleInfo* found = nullptr;
  for (const ModuleInfo& module : modules) {
    if (call < module.begin || call >= module.end) continue;
    if (found == nullptr) found = &module;
    if (found->path != module.path || found->load_bias != module.load_bias) {
      return {.is_ambiguous = true};
    }
  }
  return {.module = found};
}

std::string ModuleAndOffset(const std::string& module_path, uint64_t offset) {
  return (module_path.empty() ? "" : BaseName(module_path) + '+') + FormatHex(offset);
}

std::vector<std::string> FramesOf(const Report& report, std::span<const uint64_t> addresses,
                                  const FrameResolver& resolve) {
  std::vector<std::string> frames;
  for (const uint64_t address : addresses) {
    if (const std::optional<PythonLine> line = PythonLineOf(report.python_functions, address)) {
      frames.push_back(line->Text());
      continue;
    }
    std::vector<std::string> functions = resolve ? resolve(address) : std::vector<std::string>();
    if (functions.empty()) {
      const ModuleInfo* module = FindModule(report.modules, address).module;
      functions.push_back(module != nullptr
                              ? ModuleAndOffset(module->path, address - module->load_bias)
                              : FormatHex(address));
    }
    frames.insert(frames.end(), functions.begin(), functions.end());
  }
  return frames;
}

}  // namespace tfmon::report
