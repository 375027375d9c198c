// One function of a call stack, as far as it is known.
#pragma once

#include <cstdint>
#include <string>

namespace tfmon::report {

// Names are the files' raw bytes: a view escapes them for its own medium.
struct Frame {
  std::string function;  // Demangled. Empty when no symbol covers the address.
  std::string symbol;    // The same, as the file has it.
  std::string file;      // Empty without debug information.
  int line = 0;
  std::string module;       // Its path. Empty when the address is in no recorded module.
  uint64_t offset = 0;      // The return address as the module's file has it, for addr2line.
  uint64_t address = 0;     // The same in the process.
  bool is_inlined = false;  // Into the next frame, which has the same address.
  bool is_python = false;   // Then it has no module and no address.

  // The function, otherwise "libfoo.so+0x1a2b", otherwise "0x7f001a2b".
  std::string Name() const;
  // Name(), followed by " (kernel.cc:41)" when the line is known.
  std::string Text() const;
};

}  // namespace tfmon::report
