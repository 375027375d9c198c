// Tells whether the process that writes a capture is still running.
#pragma once

#include <cstdint>
#include <string_view>

namespace tfmon::report {

// What a capture says of its process.
struct Writer {
  uint32_t pid = 0;  // In its own pid namespace.
  std::string_view program;
  uint64_t alive_unix_nanoseconds = 0;  // A time at which it was running.
};

// `file` is the capture, and `mapping` is where this process has mapped its first byte.
bool IsRunning(const Writer& writer, int file, const void* mapping);
// Whether a process has that pid and name, and has had them since the writer was last alive.
bool HasProcessLike(const Writer& writer);

}  // namespace tfmon::report
