#include "report/text/frames.h"

#include "report/names.h"
#include "report/text/units.h"

namespace tfmon::report {
namespace {

std::string ModuleAndOffset(const Report& report, uint64_t address) {
  for (const ModuleInfo& module : report.modules) {
    if (address < module.begin || address >= module.end) continue;
    return BaseName(module.path) + '+' + FormatHex(address - module.load_bias);
  }
  return FormatHex(address);
}

}  // namespace

std::vector<std::string> FramesOf(const Report& report, const CallSite& site,
                                  const FrameResolver& resolve) {
  std::vector<std::string> frames;
  for (const uint64_t address : site.frames) {
    std::vector<std::string> functions = resolve ? resolve(address) : std::vector<std::string>();
    if (functions.empty()) functions.push_back(ModuleAndOffset(report, address));
    frames.insert(frames.end(), functions.begin(), functions.end());
  }
  return frames;
}

}  // namespace tfmon::report
