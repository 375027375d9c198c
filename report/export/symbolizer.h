// Turns the return addresses that a capture holds into functions and lines, from local files only.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "report/report.h"

namespace tfmon::report {

// Names are the files' raw bytes: a view escapes them for its own medium.
struct Frame {
  std::string function;  // Demangled. Empty when no symbol covers the address.
  std::string file;      // Empty without debug information.
  int line = 0;
  std::string module;   // Its path. Empty when the address is in no recorded module.
  uint64_t offset = 0;  // The return address as the module's file has it, for addr2line.

  // The function, otherwise "libfoo.so+0x1a2b", otherwise "0x7f001a2b".
  std::string Name() const;
  // Name(), followed by " (kernel.cc:41)" when the line is known.
  std::string Text() const;
};

// A module is opened when first needed, and is used only if its build id is the recorded one.
// Answers are cached. One thread at a time.
class Symbolizer {
 public:
  explicit Symbolizer(std::vector<ModuleInfo> modules);
  ~Symbolizer();

  // Innermost first: at least one frame for each address, and one more for each inlined call.
  std::vector<Frame> Resolve(const CallSite& site);
  const std::vector<Frame>& Resolve(uint64_t return_address);

  // One line for each module met so far that is missing, unreadable or changed. Not escaped.
  const std::vector<std::string>& Caveats() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tfmon::report
