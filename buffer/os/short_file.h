// Reads the start of a file of /proc or /sys, without the heap.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <optional>

namespace tfmon {

// Returns the text as a C string, which is empty if the file cannot be read. With `last_key`, it
// reads on through a longer file until the text holds that key, and half of kBytes before it.
template <size_t kBytes>
std::array<char, kBytes> ReadShortFile(const char* path, const char* last_key = "") {
  constexpr size_t kKeptBytes = kBytes / 2;
  std::array<char, kBytes> text{};
  // These are raw calls because this runs inside fork, where TSan's wrapper of close crashes.
  const auto file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  for (size_t size = 0;; size = kKeptBytes) {
    size += std::max<long>(syscall(SYS_read, file, &text[size], kBytes - 1 - size), 0);
    text[size] = '\0';
    if (size < kBytes - 1 || std::strstr(text.data(), last_key) != nullptr) break;
    std::memmove(text.data(), &text[size - kKeptBytes], kKeptBytes);
  }
  syscall(SYS_close, file);
  return text;
}

// Reads a number after any blanks, and moves past it. Gives 0 if there is none. Unlike strtoll, it
// touches no page of the C library's locale.
inline int64_t TakeInteger(const char*& text) {
  while (*text == ' ' || *text == '\t') ++text;
  int64_t value = 0;
  text = std::from_chars(text, text + std::strlen(text), value).ptr;
  return value;
}

// The number that follows `key`, if the text has it. A key at the start of a line begins with \n.
inline std::optional<int64_t> NumberAfter(const char* text, const char* key) {
  const char* found = std::strstr(text, key);
  if (found == nullptr) return std::nullopt;
  found += std::strlen(key);
  return TakeInteger(found);
}

}  // namespace tfmon
