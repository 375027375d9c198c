#include "report/symbols/frame_names.h"

#include <string_view>

namespace tfmon::report {
namespace {

constexpr size_t kFrameIndent = 10;

// "ns::Eval<T>(A, B)" as "ns::Eval<>()", so that a narrow line keeps the name.
std::string WithoutArguments(std::string function) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  for (size_t at = 0; (at = function.find(kAnonymous, at)) != std::string::npos;)
    function.erase(at, kAnonymous.size());
  std::string brief;
  int depth = 0;
  for (const char letter : function) {
    if (letter == '>' || letter == ')') --depth;
    if (depth == 0) brief += letter;
    if (letter == '<' || letter == '(') ++depth;
  }
  return depth == 0 ? brief : function;  // Operators such as << do not balance.
}

}  // namespace

FrameResolver ResolverOf(Symbolizer& symbolizer, size_t width) {
  return [&symbolizer, width](uint64_t address) {
    std::vector<std::string> functions;
    for (Frame frame : symbolizer.Resolve(address)) {
      if (frame.Text().size() + kFrameIndent > width)
        frame.function = WithoutArguments(frame.function);
      functions.push_back(frame.Text());
    }
    return functions;
  };
}

}  // namespace tfmon::report
