// A Python function's place in a stored call stack, among the return addresses.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "buffer/format/records.h"

namespace tfmon {

// No address of a program's code has the top bit. `names` is the function, a NUL and the file.
struct PythonFrame {
  static constexpr uint64_t kMark = uint64_t{1} << 63;

  static bool IsOne(uint64_t entry) { return (entry & kMark) != 0; }
  static PythonFrame Of(uint64_t entry) {
    return {static_cast<BlobId>(entry), static_cast<int32_t>((entry & ~kMark) >> 32)};
  }
  uint64_t Entry() const { return kMark | static_cast<uint64_t>(line) << 32 | names; }

  BlobId names = 0;
  int32_t line = 0;  // 0: unknown.
};

// As against the standard library, installed packages, their launchers and tfmon's module.
inline bool IsUsersPythonFile(std::string_view path) {
  const auto has = [&](std::string_view part) { return path.find(part) != path.npos; };
  return !(has("-packages/") || has("/lib/python3") || has("/lib64/python3") ||
           has("/python/tfmon/") || path.starts_with("<frozen ") ||
           (has("/bin/") && !path.ends_with(".py")));
}

// Finds the innermost frame in the user's own files, or else the innermost of Python's, or else the
// end. `file_of` gives the file of a frame's names.
template <class FileOf>
std::span<const uint64_t>::iterator FindUsersEntry(std::span<const uint64_t> stack,
                                                   FileOf file_of) {
  const auto users = std::find_if(stack.begin(), stack.end(), [&](uint64_t entry) {
    return PythonFrame::IsOne(entry) && IsUsersPythonFile(file_of(PythonFrame::Of(entry).names));
  });
  return users != stack.end() ? users
                              : std::find_if(stack.begin(), stack.end(), PythonFrame::IsOne);
}

inline std::string_view FileInNames(std::string_view names) {
  return names.substr(names.find('\0') + 1);
}

}  // namespace tfmon
