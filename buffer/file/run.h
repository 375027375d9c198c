// A run is the program that the user started, with all of its descendants. Each of their captures
// holds the run's id, which reaches a new program in the variable TFMON_RUN.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>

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
    char* end = nullptr;
    const int64_t id = std::strtoll(text, &end, 10);
    if (id <= 0 || id == INT64_MAX || *end != '.') return std::nullopt;
    const int64_t pid = std::strtoll(end + 1, &end, 10);
    if (pid <= 0 || pid > INT32_MAX || *end != '\0') return std::nullopt;
    return RunIdentity{id, static_cast<uint32_t>(pid)};
  }

  // An entry for an environment: TFMON_RUN=ID.PID.
  using Entry = std::array<char, 48>;
  Entry AsEntry() const {
    Entry entry{};
    std::snprintf(entry.data(), entry.size(), "%s=%lld.%u", kRunVariable,
                  static_cast<long long>(id), root_pid);
    return entry;
  }
};

}  // namespace tfmon
