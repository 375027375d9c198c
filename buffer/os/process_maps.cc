#include "buffer/os/process_maps.h"

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

namespace tfmon {
namespace {

// These two run for every line inside the host's calls, and string_view's searches and from_chars
// take several times as many instructions.
std::string_view TakeField(std::string_view& line) {
  size_t end = 0;
  while (end < line.size() && line[end] != ' ') ++end;
  const std::string_view field(line.data(), end);
  while (end < line.size() && line[end] == ' ') ++end;
  line.remove_prefix(end);
  return field;
}

// Also takes the one character that follows the digits.
uint64_t TakeNumber(std::string_view& text, unsigned base) {
  uint64_t value = 0;
  size_t end = 0;
  while (end < text.size()) {
    const auto letter = static_cast<unsigned char>(text[end++]);
    const unsigned digit = letter >= 'a' ? letter - 'a' + 10U : letter - unsigned{'0'};
    if (digit >= base || (letter < 'a' && digit > 9)) break;
    value = value * base + digit;
  }
  text.remove_prefix(end);
  return value;
}

void ReadHeading(std::string_view line, Region& region) {
  region.range.begin = static_cast<uintptr_t>(TakeNumber(line, 16));
  // qemu-user lists its host's addresses, which a 32-bit guest cuts short.
  region.range.end = std::max(region.range.begin, static_cast<uintptr_t>(TakeNumber(line, 16)));
  const std::string_view permissions = TakeField(line);
  region.is_accessible = !permissions.starts_with("---");
  region.is_writable = permissions.size() > 1 && permissions[1] == 'w';
  region.is_shared = permissions.ends_with('s');
  TakeField(line);
  const auto major = static_cast<unsigned>(TakeNumber(line, 16));
  region.device = makedev(major, static_cast<unsigned>(TakeNumber(line, 16)));
  std::string_view inode = TakeField(line);
  region.inode = TakeNumber(inode, 10);
  region.name = line;
  region.resident_bytes = region.shared_bytes = region.swapped_bytes = 0;
  region.anonymous_bytes = region.proportional_bytes = region.private_dirty_bytes = 0;
  region.has_guard_marks = false;
}

void ReadDetail(std::string_view line, Region& region) {
  const std::string_view key = TakeField(line);
  const auto bytes = [&] { return static_cast<int64_t>(TakeNumber(line, 10) * 1024); };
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

bool ForEachRegion(const char* path, const std::function<void(const Region&)>& visit,
                   const std::function<bool(size_t)>& go_on) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  Region region;
  std::string text(7 << 10, '\0');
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
    if (kept == text.size()) text.resize(2 * kept);
    if (go_on && !go_on(length)) break;
  }
  close(file);
  if (length != 0 || region.range.end == 0) return false;
  if (region.range.size() != 0) visit(region);
  return true;
}

}  // namespace tfmon
