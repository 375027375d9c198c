#include "report/symbols/frame.h"

#include <fmt/format.h>

#include "report/model/frames.h"
#include "report/model/names.h"

namespace tfmon::report {

std::string Frame::Name() const {
  return function.empty() ? ModuleAndOffset(module, offset) : function;
}

std::string Frame::Text() const {
  return line > 0 ? fmt::format("{} ({}:{})", Name(), BaseName(file), line) : Name();
}

}  // namespace tfmon::report
