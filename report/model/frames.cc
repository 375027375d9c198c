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
  return FindUsersEntry(stack, [&](BlobId names) -> std::string_view {
    const auto found = functions.find(names);
    return found != functions.end() ? std::string_view(found->second.file) : "?";
  });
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

std::vector<NamedFrame> NameEntry(const Facts& facts, uint64_t entry,
                                  const FrameResolver& resolve) {
  std::vector<NamedFrame> frames = resolve ? resolve(entry) : std::vector<NamedFrame>();
  if (!frames.empty()) return frames;
  if (const std::optional<PythonLine> line = PythonLineOf(facts.python_functions, entry))
    return {{line->Text(), line->function.name}};
  const ModuleInfo* module = FindModule(facts.modules, entry).module;
  return {{module != nullptr ? ModuleAndOffset(module->path, entry - module->load_bias)
                             : FormatHex(entry)}};
}

std::vector<std::string> FramesOf(const Facts& facts, std::span<const uint64_t> addresses,
                                  const FrameResolver& resolve) {
  std::vector<std::string> frames;
  for (const uint64_t address : addresses) {
    for (NamedFrame& frame : NameEntry(facts, address, resolve))
      frames.push_back(std::move(frame.text));
  }
  return frames;
}

}  // namespace tfmon::report
