#include "report/model/python_frames.h"

#include <algorithm>

#include "buffer/format/python_frame.h"
#include "report/model/names.h"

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

}  // namespace tfmon::report
