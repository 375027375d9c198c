#include "report/cli/run_folder.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "report/cli/terminal.h"
#include "report/strings/setting_text.h"

namespace tfmon::cli {

namespace fs = std::filesystem;

std::string SettingOf(const RunOptions& options, const char* variable) {
  const auto flag = options.settings.find(variable);
  const char* text = flag != options.settings.end() ? flag->second.c_str() : std::getenv(variable);
  return std::string(report::SettingValue(text != nullptr ? text : ""));
}

std::string WantedFolderOf(const RunOptions& options) {
  std::string folder = report::OutputFolderOf(SettingOf(options, "TFMON_OUTPUT"));
  if (folder.size() > report::kMaxOutputBytes)
    throw Error("the output directory's path must be shorter than 2,048 bytes");
  return folder;
}

RunFolder::RunFolder(std::string wanted) : path_(std::move(wanted)) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (!error && access(path_.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  if (!error) return;
  std::error_code ignored;
  for (const fs::path& parent : {fs::temp_directory_path(ignored), fs::path("/dev/shm")}) {
    std::string temporary = parent / "tfmon-XXXXXX";
    if (!parent.is_absolute() || mkdtemp(temporary.data()) == nullptr) continue;
    Tell("cannot create files in " + path_ + ": " + error.message() +
         ". There will be only a summary. Give -o a writable directory.");
    path_ = temporary;
    is_temporary_ = true;
    return;
  }
}

RunFolder::~RunFolder() {
  if (std::error_code ignored; is_temporary_) fs::remove_all(path_, ignored);
}

std::string RunFolder::AsSetting() const {
  return report::SettingValue(path_) == path_ ? path_ : path_ + '/';
}

}  // namespace tfmon::cli
