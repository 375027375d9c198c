// The TFMON_ variables. Parsing has no effect, so that it can be tested and fuzzed alone.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "buffer/file/live_file.h"
#include "buffer/format/applied.h"
#include "buffer/format/event.h"
#include "hooks/process/attach_mode.h"

namespace tfmon {

enum class LogLevel : uint8_t { kTrace, kDebug, kInfo, kWarning, kError, kCritical, kOff };

struct Settings {
  static constexpr uint64_t kMaxBufferEvents = uint64_t{1} << 27;

  std::string output;                            // Empty: the directory at start.
  std::string live_folder = kDefaultLiveFolder;  // Empty: no live file.
  std::string label;
  std::optional<uint64_t> kept_bytes;
  bool writes_table = true;
  bool writes_csv = false;
  bool writes_json = false;
  LogLevel log_level = LogLevel::kInfo;
  bool warns_if_unsaved = false;  // The line at exit, where it is all that there is.
  AttachMode attach = AttachMode::kAuto;
  bool starts_paused = false;
  bool runs_host_on_mimalloc = false;
  bool has_event_settings = false;  // Only then is a full buffer worth a warning.
  uint64_t buffer_events = 8192;
  WhenFull when_full = WhenFull::kOverwrite;
  uint64_t event_min_bytes = 8192;
  std::optional<uint64_t> stack_min_bytes;
  bool samples_sites = true;
  bool records = true;
  ApplyKeys applied_keys = 0;
  std::string cache_folder;
  uint64_t cache_limit_bytes = uint64_t{1} << 30;
  bool is_trial = false;
};

struct ParsedSettings {
  Settings settings;
  std::vector<std::string> warnings;  // One line each, safe for a terminal.
};

// `environment` is NAME=VALUE strings, ending in null. An empty value is the same as none.
ParsedSettings ParseSettings(const char* const* environment);

// Reads TFMON_RECORD alone, for the first allocation, which comes before the other settings.
bool IsRecordingSwitchedOff();

}  // namespace tfmon
