#include "report/model/frames.h"

#include <algorithm>

#include "buffer/format/python_frame.h"
#include "report/model/names.h"
#include "report/strings/units.h"

namespace tfmon::report {

std::string PythonLine::Text() const {
  return function.name + " (" + BaseName(function.file) +
         (line > 0 ? ':' + std::to_string(line) : "") + ')';
}

std::optional<PythonLine> PythonLineOf(const PythonFunctions& functions, uint64_t entry) {
  const PythonFrame frame = PythonFrame::Of(entry);
  const auto found = PythonFrame::IsOne(entry) ? functions.find(frame.names) : functions.end();
  if (found == functions.end()) return std::nullopt;
  return PythonLine{found->second, frame.line};
}

std::span<const uint64_t>::iterator FindUsersFrame(const PythonFunctions& functions,
                                                   std::span<const uint64_t> stack) {
  const auto users = std::find_if(stack.begin(), stack.end(), [&](uint64_t entry) {
    const std::optional<PythonLine> line = PythonLineOf(functions, entry);
    return line && IsUsersPythonFile(line->function.file);
  });
  return users != stack.end() ? users
                              : std::find_if(stack.begin(), stack.end(), PythonFrame::IsOne);
}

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

std::vector<std::string> FramesOf(const Facts& facts, std::span<const uint64_t> addresses,
                                  const FrameResolver& resolve) {
  std::vector<std::string> frames;
  for (const uint64_t address : addresses) {
    if (const std::optional<PythonLine> line = PythonLineOf(facts.python_functions, address)) {
      frames.push_back(line->Text());
      continue;
    }
    std::vector<std::string> functions = resolve ? resolve(address) : std::vector<std::string>();
    if (functions.empty()) {
      const ModuleInfo* module = FindModule(facts.modules, address).module;
      functions.push_back(module != nullptr
                              ? ModuleAndOffset(module->path, address - module->load_bias)
                              : FormatHex(address));
    }
    frames.insert(frames.end(), functions.begin(), functions.end());
  }
  return frames;
}

}  // namespace tfmon::report
