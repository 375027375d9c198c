// Runs a command once for `tfmon try`, and takes that run's figures.
#pragma once

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "buffer/format/applied.h"
#include "report/cli/commands.h"

namespace tfmon::cli {

// A new private folder, which is removed with all that it holds. Throws Error.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// Of the whole run.
struct Measurement {
  int64_t footprint_bytes = 0;
  int64_t working_set_bytes = 0;
  int64_t invokes = 0;
  std::optional<double> seconds_per_invoke;  // Each interpreter's first invoke is left out.
  std::optional<int64_t> output_digest;
  std::vector<std::string> obstacles;  // What was not applied, and why.
  std::string program;
  bool are_models_on_disk = true;  // Each is a plain file, so its weights are no secret there.
  std::string cache_parent;        // A folder on a disk that the program can write to, or empty.
};

// While it exists, a signal to end goes to the command, and then stops the trials with an Error.
class TrialRunner {
 public:
  explicit TrialRunner(RunOptions options);
  TrialRunner(const TrialRunner&) = delete;
  TrialRunner& operator=(const TrialRunner&) = delete;
  ~TrialRunner();

  // Throws Error if the command fails.
  Measurement Measure(ApplyKeys keys, const std::string& cache_folder);

 private:
  [[noreturn]] void RunInChild(const RunOptions& options, const std::string& log) const;
  int WaitFor(pid_t child) const;

  RunOptions options_;
  ScratchFolder results_;
  off_t input_start_;  // Negative unless the standard input can be read again.
  int runs_ = 0;
  sigset_t awaited_{};
  sigset_t original_mask_{};
};

}  // namespace tfmon::cli
