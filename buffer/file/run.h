// A run is the program that the user started, with all of its descendants. Each of their captures
// holds the run's id, which reaches a new program in the variable TFMON_RUN.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace tfmon {

inline constexpr const char* kRunVariable = "TFMON_RUN";

struct RunIdentity {
  // The run's start, in microseconds since 1970. `tfmon run` raises it, if need be, above the ids
  // in the output folder, so that a later run has a higher one although the clock was set back.
  int64_t id = 0;
  // The process that has files even if it never uses TFLite. An exec keeps the pid.
  uint32_t root_pid = 0;

  static constexpr int64_t IdAt(uint64_t unix_nanoseconds) {
    return static_cast<int64_t>(unix_nanoseconds / 1000);
  }

  // The variable's value is ID.PID.
  static std::optional<RunIdentity> Parse(const char* text) {
    const char* const end = text + std::strlen(text);
    int64_t id = 0;
    int32_t pid = 0;
    const char* const dot = std::from_chars(text, end, id).ptr;
    if (id <= 0 || *dot != '.' || std::from_chars(dot + 1, end, pid).ptr != end || pid <= 0)
      return std::nullopt;
    return RunIdentity{id, static_cast<uint32_t>(pid)};
  }

  // An entry for an environment: TFMON_RUN=ID.PID.
  using Entry = std::array<char, 48>;
  Entry AsEntry() const {
    Entry entry{};
    // Every process comes here, and snprintf would fault in three more pages of the C library.
    const std::string_view name = kRunVariable;
    char* next = std::copy(name.begin(), name.end(), entry.data());
    *next++ = '=';
    next = std::to_chars(next, next + 20, id).ptr;
    *next++ = '.';
    std::to_chars(next, next + 10, root_pid);
    return entry;
  }
};

}  // namespace tfmon
