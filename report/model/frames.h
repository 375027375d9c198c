// Names the frames of a call stack, native and Python, and picks the one that tells its author
// most.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

struct PythonLine {
  const PythonFunction& function;
  int line;

  // "classify (app.py:14)". Not escaped.
  std::string Text() const;
};

// None for a return address.
std::optional<PythonLine> PythonLineOf(const PythonFunctions& functions, uint64_t entry);

// The innermost frame in the user's own files, or else the innermost of Python's, or else the end.
std::span<const uint64_t>::iterator FindUsersFrame(const PythonFunctions& functions,
                                                   std::span<const uint64_t> stack);

// Nothing in it is escaped.
struct NamedFrame {
  std::string text;      // "Resize(Image*) (image.cc:41)".
  std::string function;  // Empty if no symbol covers the address.
  std::string source;    // The text of its line, if the file is at hand.
};

// The functions at an entry of a stack, innermost first. None if it cannot be resolved.
using FrameResolver = std::function<std::vector<NamedFrame>(uint64_t entry)>;

struct ModuleSearch {
  const ModuleInfo* module = nullptr;  // Null if none has the address, or if it is ambiguous.
  bool is_ambiguous = false;           // One library was unloaded, and another took its place.
};

// The module with the call that returns to this address.
ModuleSearch FindModule(const std::vector<ModuleInfo>& modules, uint64_t return_address);

// "libfoo.so+0x1a2b", or with no module "0x1a2b". Not escaped.
std::string ModuleAndOffset(const std::string& module_path, uint64_t offset);

// One entry's frames, as resolved or else as ModuleAndOffset. There is at least one.
std::vector<NamedFrame> NameEntry(const Facts& facts, uint64_t entry, const FrameResolver& resolve);

// A stack's frames, as resolved or else as ModuleAndOffset. Not escaped.
std::vector<std::string> FramesOf(const Facts& facts, std::span<const uint64_t> addresses,
                                  const FrameResolver& resolve);

}  // namespace tfmon::report
