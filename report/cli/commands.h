// The commands, apart from their flags. Each returns the exit status or throws Error.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "buffer/format/applied.h"
#include "report/cli/compare/verdicts.h"
#include "report/render/rows/table.h"

namespace tfmon::cli {

inline constexpr int kFine = 0;
inline constexpr int kLimitBroken = 1;
inline constexpr int kCannotAnswer = 2;

// One line for the user, not escaped. It ends the command with kCannotAnswer.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class Format : uint8_t { kTable, kCsv, kJson };

struct RunOptions {
  std::vector<std::string> command;
  std::string own_words = "tfmon run";  // What the user typed before the command, for errors.
  std::map<std::string, std::string> settings;  // TFMON_ variables.
  std::string library;
  bool is_quiet = false;
  bool is_forced = false;
  report::Style style;  // For the summary, on stderr.
};
int RunProgram(const RunOptions& options);

struct TryOptions {
  RunOptions run;
  ApplyKeys keys = kAllApplyKeys;
  size_t runs = 3;  // Of each trial.
  bool is_json = false;
  report::Style style;
};
int TryRemedies(const TryOptions& options);

struct ReportOptions {
  std::vector<std::string> paths;
  Format format = Format::kTable;
  report::ViewOptions view;
  bool resolves_symbols = true;
};
int PrintReport(const ReportOptions& options);

// Two sort keys that only `top` has, since a rate needs two readings.
inline constexpr const char* kByAllocationRate = "allocs/s";
inline constexpr const char* kByByteRate = "bytes/s";

struct TopOptions {
  std::string target;
  double interval_seconds = 1;
  std::optional<size_t> frames;
  report::ViewOptions view;
};
int ShowTop(const TopOptions& options);

int SetPaused(const std::string& target, bool is_paused);

struct InspectOptions {
  std::string target;
  std::string output;
  std::string model;
  std::optional<uint64_t> address;  // Set if the target is a dump.
  Format format = Format::kTable;
  report::Style style;
};
int Inspect(const InspectOptions& options);

struct DiffOptions {
  std::string before;
  std::string after;
  Format format = Format::kTable;
  report::ViewOptions view;
};
int PrintDiff(const DiffOptions& options);

struct AdviseOptions {
  std::string capture;
  std::optional<int64_t> budget;
  bool is_json = false;
  report::Style style;
};
int PrintAdvice(const AdviseOptions& options);

int CheckLimits(const CheckOptions& options);

struct ExportRequest {
  std::string capture;
  std::string format;
  std::string output;
  std::optional<int> model;
  std::optional<double> interval_seconds;
  bool has_each_op = false;
};
std::vector<std::string> ExportFormatNames();
int WriteExport(const ExportRequest& request);

}  // namespace tfmon::cli
