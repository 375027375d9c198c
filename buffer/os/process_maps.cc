#include "buffer/os/process_maps.h"

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>

namespace tfmon {
namespace {

// These run for every line inside the host's calls, where string_view's searches and from_chars
// would take several times as many instructions. Each line ends in a newline, which stops them.
constexpr std::array<uint8_t, 256> kDigitValues = [] {
  std::array<uint8_t, 256> values{};
  values.fill(UINT8_MAX);
  for (uint8_t value = 0; value < 16; ++value) values["0123456789abcdef"[value]] = value;
  return values;
}();

// Also takes the one character that follows the digits, unless that ends the line.
template <unsigned kBase>
uint64_t TakeNumber(const char*& next) {
  uint64_t value = 0;
  for (unsigned digit = 0; (digit = kDigitValues[static_cast<uint8_t>(*next)]) < kBase; ++next)
    value = value * kBase + digit;
  if (*next != '\n') ++next;
  return value;
}

void SkipSpaces(const char*& next) {
  while (*next == ' ') ++next;
}

void ReadHeading(std::string_view line, Region& region) {
  const char* next = line.data();
  region.range.begin = static_cast<uintptr_t>(TakeNumber<16>(next));
  // qemu-user lists its host's addresses, which a 32-bit guest cuts short.
  region.range.end = std::max(region.range.begin, static_cast<uintptr_t>(TakeNumber<16>(next)));
  const std::string_view permissions = line.substr(next - line.data(), 5);
  region.is_accessible = !permissions.starts_with("---");
  region.is_writable = permissions.size() > 1 && permissions[1] == 'w';
  region.is_shared = permissions.ends_with("s ");
  next += permissions.size();
  region.file_offset = TakeNumber<16>(next);
  const auto major = static_cast<unsigned>(TakeNumber<16>(next));
  region.device = makedev(major, static_cast<unsigned>(TakeNumber<16>(next)));
  region.inode = TakeNumber<10>(next);
  SkipSpaces(next);
  region.name = line.substr(next - line.data());
  region.resident_bytes = region.shared_bytes = region.swapped_bytes = 0;
  region.anonymous_bytes = region.proportional_bytes = region.private_dirty_bytes = 0;
  region.has_guard_marks = false;
}

void ReadDetail(std::string_view line, Region& region) {
  const std::string_view key = line.substr(0, line.find(' '));
  const auto bytes = [&] {
    const char* next = line.data() + key.size();
    SkipSpaces(next);
    return static_cast<int64_t>(TakeNumber<10>(next) * 1024);
  };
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
