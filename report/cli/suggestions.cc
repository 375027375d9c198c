#include "report/cli/suggestions.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "buffer/format/directory.h"
#include "buffer/os/process_maps.h"
#include "report/strings/units.h"

namespace tfmon::cli {
namespace {

namespace fs = std::filesystem;

// The number of letters to add, drop, replace or swap with a neighbour to turn `a` into `b`.
size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

enum class FileKind : uint8_t { kMissing, kDirectory, kCapture, kModel, kCore, kElf, kOther };

// A file goes by its first bytes, since its name can mislead.
FileKind KindOfFile(const std::string& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (!fs::exists(status)) return FileKind::kMissing;
  if (fs::is_directory(status)) return FileKind::kDirectory;
  if (!fs::is_regular_file(status)) return FileKind::kOther;
  std::string start(EI_NIDENT + 1, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  if (std::equal(kMagic.begin(), kMagic.end(), start.begin())) return FileKind::kCapture;
  if (start.substr(4).starts_with("TFL3") || start.starts_with("LITERTLM")) return FileKind::kModel;
  if (!start.starts_with(ELFMAG)) return FileKind::kOther;
  return start[EI_NIDENT] == ET_CORE ? FileKind::kCore : FileKind::kElf;
}

std::vector<std::string> NamesIn(const fs::path& directory) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(directory.empty() ? "." : directory, error), end;
       !error && entry != end; entry.increment(error))
    names.push_back(entry->path().filename());
  std::ranges::sort(names);
  return names;
}

bool HasCaptures(const fs::path& directory) {
  return std::ranges::any_of(NamesIn(directory),
                             [](const std::string& name) { return name.ends_with(".tfmon"); });
}

// The capture that a log, a CSV, a JSON file or a name without its ending belongs to.
std::optional<std::string> CaptureBeside(const std::string& path) {
  for (const std::string& beside :
       {path + ".tfmon", fs::path(path).replace_extension(".tfmon").string()}) {
    if (beside != path && KindOfFile(beside) == FileKind::kCapture) return beside;
  }
  return std::nullopt;
}

// The words that start this script or program, where its bare name would not.
std::optional<std::string> LauncherOf(const std::string& name) {
  if (!name.empty() && name.find('/') == std::string::npos) {
    if (FindInPath(name)) return ShellWord(name);
    if (name == "python" && FindInPath("python3")) return "python3";
  }
  const FileKind kind = KindOfFile(name);
  if (kind != FileKind::kElf && kind != FileKind::kOther) return std::nullopt;
  if (access(name.c_str(), X_OK) == 0)
    return ShellWord(name.find('/') == std::string::npos ? "./" + name : name);
  static const std::map<std::string, std::string> kInterpreters = {
      {".py", "python3"}, {".sh", "sh"}, {".js", "node"}, {".rb", "ruby"}, {".jar", "java -jar"}};
  const auto interpreter = kInterpreters.find(fs::path(name).extension());
  if (interpreter == kInterpreters.end()) return std::nullopt;
  return interpreter->second + ' ' + ShellWord(name);
}

std::string WithWords(const std::string& start, Words rest) {
  return rest.empty() ? start : start + ' ' + ShellLine(rest);
}

std::optional<std::string> RunCommandFor(Words words, const std::string& run = "tfmon run") {
  const std::string& first = words[0];
  if (const auto launcher = LauncherOf(first))
    return WithWords(run + " -- " + *launcher, words.subspan(1));
  const size_t space = first.find(' ');
  // As in a shell, "NAME=value program" sets a variable. That has to come before tfmon.
  if (const size_t equals = first.find('=');
      equals != 0 && equals < std::min(space, first.find('/')) && words.size() > 1) {
    const std::optional<std::string> rest = RunCommandFor(words.subspan(1), run);
    if (!rest) return std::nullopt;
    return first.substr(0, equals + 1) + ShellWord(first.substr(equals + 1)) + ' ' + *rest;
  }
  // The whole command line may have been quoted as one word.
  if (space != std::string::npos && words.size() == 1) {
    if (const auto launcher = LauncherOf(first.substr(0, space))) {
      const bool needs_shell = first.find_first_of("|&;<>$") != std::string::npos;
      return run + " -- " +
             (needs_shell ? "sh -c " + ShellWord(first) : *launcher + first.substr(space));
    }
  }
  return std::nullopt;
}

bool IsNumber(const std::string& word) {
  return !word.empty() && word.find_first_not_of("0123456789") == std::string::npos;
}

std::optional<std::string> CommandForProcess(const std::string& pid) {
  if (KindOfFile("/proc/" + pid) != FileKind::kDirectory) return std::nullopt;
  bool has_capture = false;
  ForEachRegion(("/proc/" + pid + "/maps").c_str(), [&](const Region& region) {
    has_capture = has_capture || region.name.ends_with(".tfmon");
  });
  return (has_capture ? "tfmon report " : "tfmon inspect ") + pid;
}

// The pids of the processes that have this name.
std::vector<std::string> ProcessesNamed(const std::string& name) {
  std::vector<std::string> pids = NamesIn("/proc");
  std::erase_if(pids, [&](const std::string& pid) {
    std::string own_name;
    if (IsNumber(pid) && pid != std::to_string(getpid()))
      std::getline(std::ifstream("/proc/" + pid + "/comm"), own_name);
    return own_name.empty() || own_name != name;
  });
  return pids;
}

std::string TryForMissingPath(const std::string& path) {
  const fs::path folder = fs::path(path).parent_path();
  std::vector<std::string> names = NamesIn(folder);
  std::erase_if(names, [&](const std::string& name) {
    std::error_code ignored;
    return !name.ends_with(".tfmon") &&
           !(fs::is_directory(folder / name, ignored) && HasCaptures(folder / name));
  });
  if (const auto name = NearestTo(fs::path(path).filename(), names))
    return Try(ShellWord(folder / *name));
  const std::vector<std::string> pids = ProcessesNamed(path);
  if (pids.size() == 1) return " (for the process of that name, try its pid, " + pids[0] + ")";
  const std::optional<std::string> record = RunCommandFor({&path, 1});
  if (!pids.empty())
    return " (for a running process, give its pid: 'pgrep -a " + ShellWord(path) + "' lists them)";
  if (record) return " (to record that program, try " + *record + ")";
  if (path.ends_with(".tfmon") && HasCaptures(folder))
    return Try("its directory, " + ShellWord(folder.empty() ? "." : folder));
  return "";
}

}  // namespace

std::string ShellWord(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("/._-+,:=%").find(letter) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word)
    quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

std::string ShellLine(Words words) {
  std::vector<std::string> quoted(words.size());
  std::ranges::transform(words, quoted.begin(), ShellWord);
  return report::Join(quoted, " ");
}

std::string Try(const std::optional<std::string>& mend) {
  return mend ? " (try " + *mend + ")" : "";
}

std::optional<std::string> MisspeltAs(const std::string& text, Words choices) {
  // Two slips in a short word make another word.
  constexpr size_t kLongWordLetters = 7;
  constexpr size_t kShortestWordLetters = 2;
  if (text.size() < kShortestWordLetters) return std::nullopt;
  size_t least = text.size() < kLongWordLetters ? 2 : 3;
  std::optional<std::string> nearest;
  for (const std::string& choice : choices) {
    if (std::max(text.size(), choice.size()) - std::min(text.size(), choice.size()) >= least)
      continue;
    const size_t distance = EditDistance(report::Lowered(text), report::Lowered(choice));
    if (distance >= least) continue;
    least = distance;
    nearest = choice;
  }
  return nearest;
}

std::optional<std::string> NearestTo(const std::string& text, Words choices) {
  constexpr size_t kShortestPartLetters = 3;
  if (auto misspelt = MisspeltAs(text, choices)) return misspelt;
  if (text.size() < kShortestPartLetters) return std::nullopt;
  const std::string lowered = report::Lowered(text);
  const auto only_one = [&](const auto& is_meant) -> std::optional<std::string> {
    if (std::ranges::count_if(choices, is_meant, report::Lowered) != 1) return std::nullopt;
    return *std::ranges::find_if(choices, is_meant, report::Lowered);
  };
  if (auto longer = only_one([&](const std::string& one) { return one.starts_with(lowered); }))
    return longer;
  return only_one([&](const std::string& one) {
    return one.find(lowered) != std::string::npos ||
           (one.size() >= kShortestPartLetters && lowered.starts_with(one));
  });
}

std::optional<std::string> FindInPath(const std::string& name) {
  const char* search_path = std::getenv("PATH");
  std::istringstream directories(std::string(search_path ? search_path : "/bin:/usr/bin") + ':');
  for (std::string directory; std::getline(directories, directory, ':');) {
    fs::path path = fs::path(directory.empty() ? "." : directory) / name;
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

std::optional<std::string> CommandFor(Words words, const std::string& run) {
  if (words.empty()) return std::nullopt;
  const std::string& first = words[0];
  switch (KindOfFile(first)) {
    case FileKind::kCapture:
      return WithWords("tfmon report", words);
    case FileKind::kDirectory:
      if (HasCaptures(first)) return WithWords("tfmon report", words);
      break;
    case FileKind::kModel:
      return run + " -- PROGRAM " + ShellWord(first) + ", with a program that runs this model";
    case FileKind::kCore:
      return "tfmon inspect " + ShellWord(first);
    default:
      break;
  }
  if (IsNumber(first)) return CommandForProcess(first);
  if (auto command = RunCommandFor(words, run)) return command;
  const std::optional<std::string> capture = CaptureBeside(first);
  if (!capture) return std::nullopt;
  return WithWords("tfmon report " + ShellWord(*capture), words.subspan(1));
}

std::string ExplainNonCapture(const std::string& path, const std::string& reason) {
  if (access(path.c_str(), R_OK) != 0 && errno == EACCES)
    return reason + Try("again with sudo, or as the user who ran the program");
  const FileKind kind = KindOfFile(path);
  if (kind == FileKind::kCapture || kind == FileKind::kDirectory) return reason;
  const std::optional<std::string> command = CommandFor({&path, 1});
  if (kind == FileKind::kModel) return "this is a model, not a capture" + Try(command);
  if (kind == FileKind::kCore) return "this is a core file, not a capture" + Try(command);
  if (const auto capture = CaptureBeside(path)) return reason + Try(ShellWord(*capture));
  if (kind == FileKind::kMissing) return reason + TryForMissingPath(path);
  if (command) return "this is a program, not a capture (to record it, try " + *command + ")";
  if (path.ends_with(".log"))
    return reason + "; a log is plain text" + Try("less " + ShellWord(path));
  return reason;
}

std::string TryForEmptyDirectory(const std::string& directory) {
  for (const std::string& name : NamesIn(directory)) {
    const fs::path inner = (fs::path(directory) / name).lexically_normal();
    if (std::error_code ignored; fs::is_directory(inner, ignored) && HasCaptures(inner))
      return Try(ShellWord(inner));
  }
  return " (to record one, try tfmon run " +
         (directory == "." ? "" : "-o " + ShellWord(directory) + ' ') + "-- PROGRAM)";
}

std::string NameOneIn(const std::string& directory) {
  std::pair<fs::file_time_type, fs::path> newest(fs::file_time_type::min(), "");
  for (const std::string& name : NamesIn(directory)) {
    const fs::path path = (fs::path(directory) / name).lexically_normal();
    if (std::error_code ignored; name.ends_with(".tfmon"))
      newest = std::max(newest, {fs::last_write_time(path, ignored), path});
  }
  return "; name one, such as the newest, " + ShellWord(newest.second);
}

}  // namespace tfmon::cli
