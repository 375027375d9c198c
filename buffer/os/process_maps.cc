#include "buffer/os/process_maps.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <string_view>

namespace tfmon {
namespace {

std::string_view TakeField(std::string_view& line) {
  const std::string_view field = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ', field.size())));
  return field;
}

uint64_t Number(std::string_view text, int base) {
  uint64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

void ReadHeading(std::string_view line, Region& region) {
  const std::string_view range = TakeField(line);
  region.range = {static_cast<uintptr_t>(Number(range, 16)),
                  static_cast<uintptr_t>(Number(range.substr(range.find('-') + 1), 16))};
  // qemu-user lists its host's addresses, which a 32-bit guest cuts short.
  region.range.end = std::max(region.range.begin, region.range.end);
  const std::string_view permissions = TakeField(line);
  region.is_accessible = !permissions.starts_with("---");
  region.is_writable = permissions.find('w') != std::string_view::npos;
  for (int skipped = 0; skipped < 3; ++skipped) TakeField(line);
  region.name = line;
  region.resident_bytes = region.shared_bytes = region.swapped_bytes = 0;
  region.anonymous_bytes = region.proportional_bytes = region.private_dirty_bytes = 0;
  region.has_guard_marks = false;
}

void ReadDetail(std::string_view line, Region& region) {
  const std::string_view key = TakeField(line);
  const auto bytes = [&] { return static_cast<int64_t>(Number(line, 10) * 1024); };
  if (key == "Rss:") region.resident_bytes = bytes();
  if (key == "Shared_Clean:" || key == "Shared_Dirty:") region.shared_bytes += bytes();
  if (key == "Swap:") region.swapped_bytes = bytes();
  if (key == "Anonymous:") region.anonymous_bytes = bytes();
  if (key == "Pss:") region.proportional_bytes = bytes();
  if (key == "Private_Dirty:") region.private_dirty_bytes = bytes();
  if (key == "VmFlags:") region.has_guard_marks = line.find(" gu") != std::string_view::npos;
}

}  // namespace

std::string UnescapeMapsPath(std::string path) {
  constexpr std::string_view kNewline = "\\012";
  for (size_t at = 0; (at = path.find(kNewline, at)) != std::string::npos;)
    path.replace(at, kNewline.size(), 1, '\n');
  return path;
}

bool ForEachRegion(const char* path, const std::function<void(const Region&)>& visit) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  Region region;
  std::string text(16 << 10, '\0');
  ssize_t length = 0;
  for (size_t kept = 0;;) {
    length = read(file, text.data() + kept, text.size() - kept);
    if (length < 0 && errno == EINTR) continue;
    if (length <= 0) break;
    std::string_view rest(text.data(), kept + length);
    for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;) {
      const std::string_view line = rest.substr(0, end);
      rest.remove_prefix(end + 1);
      if (line.empty()) continue;
      if (line[0] >= 'A' && line[0] <= 'Z') {
        if (std::string_view("APRSV").find(line[0]) != std::string_view::npos)
          ReadDetail(line, region);
      } else {
        if (region.range.size() != 0) visit(region);
        ReadHeading(line, region);
      }
    }
    kept = rest.size();
    std::copy(rest.begin(), rest.end(), text.begin());
  }
  close(file);
  if (length < 0 || region.range.end == 0) return false;
  if (region.range.size() != 0) visit(region);
  return true;
}

}  // namespace tfmon
