// tfmon export.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "report/cli/captures.h"
#include "report/cli/commands.h"
#include "report/cli/terminal.h"
#include "report/export/exports.h"
#include "report/page/page.h"

namespace tfmon::cli {
namespace {

namespace fs = std::filesystem;

report::Caveats ExportHtml(const report::OpenCapture& capture, std::ostream& out,
                           const report::ExportOptions& options) {
  WritePage(capture, out, options.progress);
  return {};
}

std::vector<report::ExportFormat> Formats() {
  std::vector<report::ExportFormat> formats = {{"html", "xdg-open ", ExportHtml}};
  formats.insert(formats.end(), report::kExportFormats.begin(), report::kExportFormats.end());
  return formats;
}

std::atomic<const char*> unfinished_file = nullptr;

void RemoveUnfinishedFile(int signal) {
  if (const char* path = unfinished_file) unlink(path);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// Written beside its destination and renamed, so that a reader such as node_exporter never sees
// half of it and a failure leaves the earlier file whole.
class Replacement {
 public:
  explicit Replacement(const fs::path& destination)
      : destination_(fs::weakly_canonical(destination)),
        path_(destination_.parent_path() / ".tfmon-export.XXXXXX") {
    const int descriptor = mkstemp(path_.data());
    if (descriptor < 0) ThrowErrno("cannot write " + destination.string());
    unfinished_file = path_.c_str();
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      if (std::signal(signal, RemoveUnfinishedFile) == SIG_IGN) std::signal(signal, SIG_IGN);
    }
    close(descriptor);
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (unfinished_file.exchange(nullptr) != nullptr) unlink(path_.c_str());
  }

  const std::string& path() const { return path_; }

  void Commit() {
    const mode_t mask = umask(0);
    umask(mask);
    struct stat earlier {};
    const bool replaces = stat(destination_.c_str(), &earlier) == 0;
    if (chmod(path_.c_str(), replaces ? earlier.st_mode & 0777 : 0666 & ~mask) != 0 ||
        rename(path_.c_str(), destination_.c_str()) != 0) {
      ThrowErrno("cannot write " + destination_.string());
    }
    unfinished_file = nullptr;
  }

 private:
  fs::path destination_;
  std::string path_;
};

bool IsCapture(const fs::path& path) {
  std::array<char, kMagic.size()> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return start == kMagic;
}

using Writer = std::function<void(std::ostream&)>;

void WriteFile(const fs::path& path, const Writer& write) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::is_directory(status)) throw Error(path.string() + " is a directory; name a file in it");
  if (fs::is_regular_file(status) && IsCapture(path)) {
    throw Error(path.string() + " is a capture, which an export never replaces");
  }
  std::optional<Replacement> replacement;
  if (!fs::is_other(status)) replacement.emplace(path);  // A pipe or a device is written in place.
  std::ofstream out(replacement ? fs::path(replacement->path()) : path, std::ios::binary);
  if (out) write(out);
  out.close();
  if (!out) ThrowErrno("cannot write " + path.string());
  if (replacement) replacement->Commit();
}

}  // namespace

std::vector<std::string> ExportFormatNames() {
  std::vector<std::string> names;
  for (const report::ExportFormat& format : Formats()) names.emplace_back(format.name);
  return names;
}

int WriteExport(const ExportRequest& request) {
  const std::vector<report::ExportFormat> formats = Formats();
  const report::ExportFormat format =
      *std::find_if(formats.begin(), formats.end(),
                    [&](const auto& known) { return known.name == request.format; });
  const bool is_stdout = request.output == "-" || request.output == "/dev/stdout";
  if (request.output.empty()) throw Error("--output: the path is empty");
  if (is_stdout && format.name == "xprof")
    throw Error("xprof is written to a directory, not to stdout");
  if (is_stdout && format.name == "pprof" && isatty(STDOUT_FILENO) != 0) {
    throw Error("pprof is a binary format; name a file with -o, or use a pipe");
  }
  if (request.model && format.name != "model-explorer") {
    throw Error("--model is only for --to model-explorer");
  }

  const report::OpenCapture capture = Open(CaptureOf(request.capture));
  report::Caveats caveats;
  const Writer write = [&](std::ostream& out) {
    Progress progress;
    report::ExportOptions options{.model = request.model};
    if (!is_stdout || isatty(STDOUT_FILENO) == 0)
      options.progress = std::bind_front(&Progress::Show, &progress);
    caveats = format.write(capture, out, options);
  };
  if (is_stdout) {
    write(std::cout);
    if (!std::cout.flush()) ThrowErrno("cannot write the output");
  } else if (format.name == "xprof") {
    const fs::path file = fs::absolute(XprofFileUnder(request.output, capture.report));
    std::error_code error;
    fs::create_directories(file.parent_path(), error);
    if (error) throw Error("cannot write " + request.output + ": " + error.message());
    WriteFile(file, write);
  } else {
    WriteFile(fs::absolute(request.output), write);
  }

  for (const std::string& caveat : caveats) Tell(caveat);
  if (!is_stdout && isatty(STDERR_FILENO) != 0) {
    Tell("to open it: " + std::string(format.opener) + ShellWord(request.output));
  }
  return kFine;
}

}  // namespace tfmon::cli
