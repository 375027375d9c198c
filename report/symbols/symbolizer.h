// Turns the return addresses that a capture holds into functions and lines, from local files only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "report/model/frames.h"
#include "report/model/report.h"
#include "report/symbols/debug_file.h"

namespace tfmon::report {

// A module is opened when first needed, and is used only if its build id is the recorded one.
// Answers are cached. One thread at a time.
class Symbolizer {
 public:
  explicit Symbolizer(const Report& report);
  ~Symbolizer();

  // Innermost first: at least one frame for each address, and one more for each inlined call.
  std::vector<Frame> Resolve(const CallSite& site);
  const std::vector<Frame>& Resolve(uint64_t return_address);
  // Like Resolve, but leaves out operator new, which a viewer would charge with its callers' bytes.
  std::vector<Frame> CallersOf(const CallSite& site);

  // The text of the frame's line, or nothing. Not escaped.
  std::string SourceOf(const Frame& frame);

  // One line for each module met so far that is missing, unreadable or changed. Not escaped.
  const std::vector<std::string>& Caveats() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A function that does not fit `width` loses its arguments. The symbolizer must outlive the result.
FrameResolver ResolverOf(Symbolizer& symbolizer, size_t width = SIZE_MAX);

}  // namespace tfmon::report
