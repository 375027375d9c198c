// The man page, which is made from the commands' own flags and help, so that it cannot differ from
// them.
#pragma once

#include <CLI/CLI.hpp>
#include <string>

namespace tfmon::cli {

// The flags of this group each stand for a variable: --log-level for TFMON_LOG_LEVEL.
inline constexpr const char* kSettingsGroup = "Settings";

// In roff.
std::string ManPageOf(const CLI::App& app);

}  // namespace tfmon::cli
