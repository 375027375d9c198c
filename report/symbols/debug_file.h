// The symbols and DWARF of one ELF file, through elfutils.
#pragma once

#include <elfutils/libdwfl.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace tfmon::report {

// One function of a call stack, as far as it is known. Names are the files' raw bytes: a view
// escapes them for its own medium.
struct Frame {
  std::string function;  // Demangled. Empty when no symbol covers the address.
  std::string symbol;    // The mangled name.
  std::string file;      // Empty without debug information.
  int line = 0;
  std::string module;       // Its path. Empty when the address is in no recorded module.
  uint64_t offset = 0;      // The return address as the module's file has it, for addr2line.
  uint64_t address = 0;     // The return address in the process.
  bool is_inlined = false;  // Into the next frame, which has the same address.
  bool is_python = false;   // A Python frame has no module or address.

  // The function, otherwise "libfoo.so+0x1a2b", otherwise "0x7f001a2b".
  std::string Name() const;
  // Name(), followed by " (kernel.cc:41)" when the line is known.
  std::string Text() const;
};

class DebugFile {
 public:
  // Null unless the path names a regular ELF file. Reads that file and no other.
  static std::unique_ptr<DebugFile> Open(const std::string& path);

  std::string BuildId() const;
  // Where its last loaded segment ends.
  uint64_t EndAddress() const;
  // For an address as the file has it: inlined calls first, and last the function that holds them.
  std::vector<Frame> FramesAt(uint64_t address);

 private:
  template <class Value>
  struct Range {
    uint64_t begin;
    uint64_t end;
    Value value;
  };

  void Index();

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{nullptr, dwfl_end};
  Dwfl_Module* module_ = nullptr;
  // Our own indices: elfutils scans every symbol for each address, and finds a unit only through
  // .debug_aranges, which Clang does not write.
  bool is_indexed_ = false;
  std::vector<Range<const char*>> functions_;
  std::vector<Range<Dwarf_Die>> units_;
};

}  // namespace tfmon::report
