// Names the Python frames of a stack, and picks those that tell its author the most.
#pragma once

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

}  // namespace tfmon::report
