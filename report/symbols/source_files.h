// Reads lines of a program's source, from the files that are at hand.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tfmon::report {

class SourceFiles {
 public:
  // A file that has changed since the program started is not read, as its lines may have moved.
  explicit SourceFiles(uint64_t started_unix_nanoseconds = 0)
      : started_(started_unix_nanoseconds) {}

  // The line without its indentation, or nothing. Not escaped.
  std::string Line(const std::string& path, int line);

 private:
  std::vector<std::string> Read(const std::string& path) const;

  uint64_t started_;
  std::map<std::string, std::vector<std::string>> files_;
};

}  // namespace tfmon::report
