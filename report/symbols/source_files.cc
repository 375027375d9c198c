#include "report/symbols/source_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string_view>

namespace tfmon::report {
namespace {

constexpr off_t kMostSourceBytes = 4 << 20;
constexpr size_t kMostLineBytes = 200;

// A capture may come from anyone, and must not bring any other file's text into a report.
bool IsSourcePath(std::string_view path) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {".py", ".pyx", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".rs", ".go", ".zig",
       ".swift", ".cu", ".f", ".f90", ".F90"});
  return path.starts_with('/') && !path.starts_with("/usr/include/") &&
         std::ranges::any_of(kEndings, [&](std::string_view end) { return path.ends_with(end); });
}

}  // namespace

std::vector<std::string> SourceFiles::Read(const std::string& path) const {
  struct stat status{};
  if (!IsSourcePath(path) || stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size == 0 || status.st_size > kMostSourceBytes ||
      static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec >
          started_)
    return {};
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    lines.push_back(
        line.substr(std::min(line.find_first_not_of(" \t"), line.size()), kMostLineBytes));
  }
  return lines;
}

std::string SourceFiles::Line(const std::string& path, int line) {
  if (line <= 0) return "";
  const auto [file, is_new] = files_.try_emplace(path);
  if (is_new) file->second = Read(path);
  return line <= std::ssize(file->second) ? file->second[line - 1] : "";
}

}  // namespace tfmon::report
