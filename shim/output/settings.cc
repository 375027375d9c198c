#include "shim/output/settings.h"

#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <initializer_list>
#include <numeric>
#include <string_view>
#include <utility>

#include "report/engine.h"

namespace tfmon {
namespace {

constexpr std::string_view kPrefix = "TFMON_";
constexpr size_t kLongestQuote = 80;

using report::Lowered;

template <class Value>
bool Choose(std::string_view text, Value& value,
            std::initializer_list<std::pair<std::string_view, Value>> choices) {
  const std::string word = Lowered(text);
  const auto found = std::find_if(choices.begin(), choices.end(),
                                  [&](const auto& choice) { return choice.first == word; });
  if (found != choices.end()) value = found->second;
  return found != choices.end();
}

bool ReadSwitch(std::string_view text, bool& value) {
  return Choose(text, value,
                {{"1", true},
                 {"true", true},
                 {"yes", true},
                 {"on", true},
                 {"0", false},
                 {"false", false},
                 {"no", false},
                 {"off", false}});
}

bool ReadOutput(std::string_view text, Settings& settings) {
  if (text.size() > report::kMaxOutputBytes) return false;
  settings.output = text;
  return true;
}

bool ReadLiveFolder(std::string_view text, Settings& settings) {
  const bool is_off = Lowered(text) == "off";
  if (!is_off && (!text.starts_with('/') || text.size() > kMaxLiveFolderBytes)) return false;
  settings.live_folder = is_off ? "" : text;
  return true;
}

bool ReadLabel(std::string_view text, Settings& settings) {
  if (text.size() > report::kMaxLabelBytes) return false;
  settings.label = text;
  return true;
}

bool ReadKeep(std::string_view text, Settings& settings) {
  return report::ReadKeptBytes(text, settings.kept_bytes);
}

bool ReadFormats(std::string_view text, Settings& settings) {
  std::array<bool, 4> is_wanted{};
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find_first_of(",;+ "));
    text.remove_prefix(std::min(text.size(), word.size() + 1));
    size_t format = 3;
    if (!word.empty() &&
        !Choose<size_t>(word, format,
                        {{"table", 0}, {"log", 0}, {"csv", 1}, {"json", 2}, {"none", 3}})) {
      return false;
    }
    is_wanted[format] = true;
  }
  settings.writes_table = is_wanted[0];
  settings.writes_csv = is_wanted[1];
  settings.writes_json = is_wanted[2];
  return true;
}

bool ReadLogLevel(std::string_view text, Settings& settings) {
  using enum LogLevel;
  settings.warns_if_unsaved = Lowered(text) == "notice";
  return Choose(text, settings.log_level,
                {{"trace", kTrace},
                 {"debug", kDebug},
                 {"info", kInfo},
                 {"notice", kWarning},
                 {"warn", kWarning},
                 {"warning", kWarning},
                 {"err", kError},
                 {"error", kError},
                 {"critical", kCritical},
                 {"off", kOff}});
}

bool ReadAttach(std::string_view text, Settings& settings) {
  return Choose(
      text, settings.attach,
      {{"auto", AttachMode::kAuto}, {"hooks", AttachMode::kHooks}, {"off", AttachMode::kOff}});
}

bool ReadStartPaused(std::string_view text, Settings& settings) {
  return ReadSwitch(text, settings.starts_paused);
}

bool ReadAllocator(std::string_view text, Settings& settings) {
  return Choose(text, settings.runs_host_on_mimalloc, {{"system", false}, {"mimalloc", true}});
}

bool ReadBufferEvents(std::string_view text, Settings& settings) {
  const auto count = Lowered(text) == "off" ? 0 : report::ParseSize(text);
  if (!count || *count > Settings::kMaxBufferEvents) return false;
  settings.buffer_events = *count;
  settings.has_event_settings = true;
  return true;
}

bool ReadWhenFull(std::string_view text, Settings& settings) {
  settings.has_event_settings = true;
  using enum WhenFull;
  return Choose(text, settings.when_full,
                {{"overwrite", kOverwrite}, {"drop", kDrop}, {"grow", kGrow}});
}

bool ReadEventMinBytes(std::string_view text, Settings& settings) {
  settings.has_event_settings = true;
  const auto bytes = report::ParseSize(text);
  settings.event_min_bytes = bytes.value_or(settings.event_min_bytes);
  return bytes.has_value();
}

bool ReadStacks(std::string_view text, Settings& settings) {
  if (const auto bytes = report::ParseSize(text)) {
    settings.stack_min_bytes = std::min<uint64_t>(*bytes, INT64_MAX);
    return true;
  }
  bool is_on = true;
  if (Lowered(text) != "all" && !ReadSwitch(text, is_on)) return false;
  if (is_on) settings.stack_min_bytes = 0;
  return true;
}

bool ReadSites(std::string_view text, Settings& settings) {
  return ReadSwitch(text, settings.samples_sites);
}

bool ReadRecord(std::string_view text, Settings& settings) {
  return ReadSwitch(text, settings.records);
}

bool ReadApply(std::string_view text, Settings& settings) {
  const std::optional<ApplyKeys> keys = report::ReadApplyKeys(text);
  settings.applied_keys = keys.value_or(0);
  return keys.has_value();
}

bool ReadCache(std::string_view text, Settings& settings) {
  if (text.size() > report::kMaxOutputBytes) return false;
  settings.cache_folder = text;
  return true;
}

bool ReadCacheLimit(std::string_view text, Settings& settings) {
  const auto bytes = report::ParseSize(text);
  settings.cache_limit_bytes = bytes.value_or(settings.cache_limit_bytes);
  return bytes.has_value();
}

bool ReadTrial(std::string_view text, Settings& settings) {
  return ReadSwitch(text, settings.is_trial);
}

struct Variable {
  std::string_view name;
  bool (*read)(std::string_view text, Settings& settings);
  std::string_view expected;
  std::string_view fallback;
};

constexpr std::array<Variable, 19> kKnownVariables = {{
    {"TFMON_OUTPUT", ReadOutput, "a path shorter than 2,048 bytes", "the current directory"},
    {"TFMON_LIVE", ReadLiveFolder, "an absolute path of at most 150 bytes, or off", "/dev/shm"},
    {"TFMON_LABEL", ReadLabel, "a name of at most 255 bytes", "none"},
    {"TFMON_KEEP", ReadKeep, "a size such as 100M, or off", "off"},
    {"TFMON_FORMAT", ReadFormats, "a list of table, csv and json, or none", "table"},
    {"TFMON_LOG_LEVEL", ReadLogLevel, "trace, debug, info, notice, warn, error, critical or off",
     "info"},
    {"TFMON_ATTACH", ReadAttach, "auto, hooks or off", "auto"},
    {"TFMON_START_PAUSED", ReadStartPaused, "0 or 1", "0"},
    {"TFMON_ALLOCATOR", ReadAllocator, "system or mimalloc", "system"},
    {"TFMON_BUFFER_EVENTS", ReadBufferEvents, "a count from 0 to 128M", "8192"},
    {"TFMON_BUFFER_FULL", ReadWhenFull, "overwrite, drop or grow", "overwrite"},
    {"TFMON_EVENT_MIN_BYTES", ReadEventMinBytes, "a size such as 4096 or 64K", "8K"},
    {"TFMON_STACKS", ReadStacks, "a size such as 0 or 64K, or off", "off"},
    {"TFMON_SITES", ReadSites, "on or off", "on"},
    {"TFMON_RECORD", ReadRecord, "on or off", "on"},
    {"TFMON_APPLY", ReadApply,
     "a list of file_backed_weights, drop_model_pages and trim_allocator, or all, or none", "none"},
    {"TFMON_CACHE", ReadCache, "a path shorter than 2,048 bytes", "none"},
    {"TFMON_CACHE_LIMIT", ReadCacheLimit, "a size such as 500M", "1G"},
    {"TFMON_TRIAL", ReadTrial, "on or off", "off"},
}};

size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      const size_t replaced = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

std::string Quoted(std::string_view text) {
  return report::ForTerminal(text.substr(0, kLongestQuote)) +
         (text.size() > kLongestQuote ? "..." : "");
}

std::string WarningForUnknown(std::string_view name) {
  const std::string lowered = Lowered(name.substr(0, kLongestQuote));
  const auto distance = [&](const Variable& known) {
    return EditDistance(lowered, Lowered(known.name));
  };
  const Variable& nearest = *std::min_element(kKnownVariables.begin(), kKnownVariables.end(),
                                              [&](const Variable& first, const Variable& second) {
                                                return distance(first) < distance(second);
                                              });
  std::string warning = Quoted(name) + " is not a setting, and is ignored";
  if (distance(nearest) <= 4) warning += "; did you mean " + std::string(nearest.name) + "?";
  return warning;
}

}  // namespace

ParsedSettings ParseSettings(const char* const* environment) {
  ParsedSettings parsed;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    if (Lowered(entry.substr(0, kPrefix.size())) != Lowered(kPrefix)) continue;
    const std::string_view name = entry.substr(0, entry.find('='));
    if (name == kRunVariable) continue;
    const std::string_view value =
        report::SettingValue(entry.substr(std::min(entry.size(), name.size() + 1)));
    const auto* variable = std::find_if(kKnownVariables.begin(), kKnownVariables.end(),
                                        [&](const Variable& known) { return known.name == name; });
    if (variable == kKnownVariables.end()) {
      parsed.warnings.push_back(WarningForUnknown(name));
    } else if (!value.empty() && !variable->read(value, parsed.settings)) {
      parsed.warnings.push_back(std::string(name) + "=\"" + Quoted(value) + "\" is not " +
                                std::string(variable->expected) + "; using " +
                                std::string(variable->fallback));
    }
  }
  return parsed;
}

bool IsRecordingSwitchedOff() {
  const char* value = std::getenv("TFMON_RECORD");
  return value != nullptr && getauxval(AT_SECURE) == 0 &&
         report::IsSwitchedOff(report::SettingValue(value));
}

}  // namespace tfmon
