// How a setting's text is read, by the library and by `tfmon run` alike.
#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "buffer/format/applied.h"

namespace tfmon::report {

inline constexpr size_t kMaxOutputBytes = PATH_MAX / 2 - 1;
inline constexpr size_t kMaxLabelBytes = 255;

// Without the spaces and quotes round it. Empty is the same as unset.
std::string_view SettingValue(std::string_view text);

// From TFMON_OUTPUT's value, which may be empty, relative or begin with "~/". The result is
// relative only if the current directory is gone.
std::string OutputFolderOf(std::string_view value);

// From TFMON_KEEP's value: a size, or off. False if it is neither.
bool ReadKeptBytes(std::string_view value, std::optional<uint64_t>& bytes);

// Whether the value is 0, false, no or off.
bool IsSwitchedOff(std::string_view value);

// From TFMON_APPLY's value: a list of keys, or all, or none. It gives nothing for any other word.
std::optional<ApplyKeys> ReadApplyKeys(std::string_view value);
// The value that gives these keys.
std::string ApplyValueOf(ApplyKeys keys);

}  // namespace tfmon::report
