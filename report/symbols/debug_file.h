// The symbols and DWARF of one ELF file, through elfutils.
#pragma once

#include <elfutils/libdwfl.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "report/symbols/frame.h"

namespace tfmon::report {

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
