#include "report/strings/setting_text.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "report/strings/escape.h"
#include "report/strings/units.h"

namespace tfmon::report {

std::string_view SettingValue(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  text = text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
  // Docker's env files and some unit files pass quotes on.
  const bool is_quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

std::string OutputFolderOf(std::string_view value) {
  std::string folder(value);
  const char* home = secure_getenv("HOME");
  if (home != nullptr && (value == "~" || value.starts_with("~/"))) folder.replace(0, 1, home);
  if (folder.starts_with('/')) return folder;
  std::string start(PATH_MAX, '\0');
  if (getcwd(start.data(), start.size()) == nullptr) return folder.empty() ? "." : folder;
  start.resize(start.find('\0'));
  return folder.empty() ? start : start + '/' + folder;
}

bool ReadKeptBytes(std::string_view value, std::optional<uint64_t>& bytes) {
  bytes = ParseSize(value);
  return bytes || Lowered(value) == "off";
}

bool IsSwitchedOff(std::string_view value) {
  const std::string word = Lowered(value);
  return word == "0" || word == "false" || word == "no" || word == "off";
}

std::optional<ApplyKeys> ReadApplyKeys(std::string_view value) {
  ApplyKeys keys = 0;
  while (!value.empty()) {
    const std::string word = Lowered(value.substr(0, value.find_first_of(", ")));
    value.remove_prefix(std::min(value.size(), word.size() + 1));
    const auto* name = std::ranges::find(kApplyKeyNames, word);
    if (name != kApplyKeyNames.end()) {
      keys |= 1U << (name - kApplyKeyNames.begin());
    } else if (word == "all") {
      keys = kAllApplyKeys;
    } else if (!word.empty() && word != "none" && word != "off") {
      return std::nullopt;
    }
  }
  return keys;
}

std::string ApplyValueOf(ApplyKeys keys) {
  if (keys == 0 || keys == kAllApplyKeys) return keys == 0 ? "none" : "all";
  std::string value;
  for (size_t index = 0; index < kApplyKeyNames.size(); ++index) {
    if ((keys >> index & 1) != 0)
      value.append(value.empty() ? "" : ",").append(kApplyKeyNames[index]);
  }
  return value;
}

}  // namespace tfmon::report
