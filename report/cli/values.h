// The values of flags, as people type them. These throw Error, which names the flag.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "report/cli/commands.h"

namespace tfmon::cli {

using Choices = std::vector<std::string>;

// The choice's index. Only letters and digits matter, in any case. `expected` takes the place of
// the list of choices in the error.
size_t ParseChoice(const std::string& flag, const std::string& text, const Choices& choices,
                   const std::string& expected = "");
bool IsOff(const std::string& text);
int64_t ParseBytes(const std::string& flag, const std::string& text);
// "5000", "5,000" or "5_000".
int64_t ParseCount(const std::string& flag, const std::string& text, int64_t least = 0,
                   int64_t most = INT32_MAX);
// "0x20000000", "0x2000_0000", or a decimal number.
uint64_t ParseAddress(const std::string& flag, const std::string& text);
// "2", "0.5s", "250ms" or "5m", from 10 ms to an hour.
double ParseSeconds(const std::string& flag, const std::string& text);
// "5%" or a size.
AllowedGrowth ParseGrowth(const std::string& flag, const std::string& text);

}  // namespace tfmon::cli
