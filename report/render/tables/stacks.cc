#include "report/render/tables/stacks.h"

#include <algorithm>

#include "buffer/format/python_frame.h"
#include "report/model/frames.h"
#include "report/model/python_frames.h"

namespace tfmon::report::tables {

std::vector<std::string> LinesOfStack(const View& view, std::span<const uint64_t> stack,
                                      size_t most) {
  const auto text_of = [&](std::span<const uint64_t> entries) {
    return FramesOf(view.report, entries, view.options.resolve_frame);
  };
  const size_t limit = view.options.limit.value_or(0);
  const auto users = FindUsersFrame(view.report.python_functions, stack);
  std::vector<std::string> lines;
  if (users == stack.end() || limit > most) {
    lines = text_of(stack);
    lines.resize(std::min(lines.size(), std::max(limit, most)));
    if (users != stack.end()) lines.insert(lines.begin(), text_of({users, 1})[0] + ", in:");
    return lines;
  }
  const auto add = [&](const char* role, auto entry) {
    lines.push_back(role + text_of({entry, 1})[0]);
  };
  add("", users);
  if (const auto caller = std::find_if(users + 1, stack.end(), PythonFrame::IsOne);
      caller != stack.end()) {
    add("called from ", caller);
  }
  if (users - stack.begin() > 1 && PythonFrame::IsOne(users[-1])) add("through ", users - 1);
  if (users != stack.begin()) add("allocated in ", stack.begin());
  return lines;
}

}  // namespace tfmon::report::tables
