// Writes a capture in the formats of other tools. Events are streamed, so an export's memory does
// not grow with their number.
#pragma once

#include <array>
#include <filesystem>
#include <iosfwd>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "report/capture_file.h"

namespace tfmon::report {

// One line that says why this capture cannot be given in this format. Not escaped.
class ExportError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct ExportOptions {
  ProgressCallback progress;  // May be empty.
  // For Model Explorer, which shows one model: its number in the report. By default, the one whose
  // ops allocated most.
  std::optional<int> model;
};

// What the export lacks, to tell the user: one line each, not escaped.
using Caveats = std::vector<std::string>;

// These throw ExportError. They give up early on a stream that has failed, and the caller checks
// it.
Caveats ExportXprof(const OpenCapture& capture, std::ostream& out, const ExportOptions& options);
Caveats ExportPerfetto(const OpenCapture& capture, std::ostream& out, const ExportOptions& options);
Caveats ExportPprof(const OpenCapture& capture, std::ostream& out, const ExportOptions& options);
Caveats ExportMassif(const OpenCapture& capture, std::ostream& out, const ExportOptions& options);
Caveats ExportModelExplorer(const OpenCapture& capture, std::ostream& out,
                            const ExportOptions& options);

// XProf opens a log directory, not a file: DIRECTORY/plugins/profile/<run>/<program>.xplane.pb.
// A path that ends in .xplane.pb comes back as it is. The caller creates the folders, and gives
// ExportXprof a stream that can seek.
std::filesystem::path XprofFileUnder(const std::filesystem::path& directory, const Report& report);

struct ExportFormat {
  std::string_view name;    // For --to.
  std::string_view opener;  // How to open the result; the path given to -o follows it.
  Caveats (*write)(const OpenCapture&, std::ostream&, const ExportOptions&);
};

inline constexpr std::array<ExportFormat, 5> kExportFormats = {{
    {"xprof", "xprof --logdir ", ExportXprof},
    {"perfetto", "ui.perfetto.dev > Open trace file > ", ExportPerfetto},
    {"pprof", "pprof -http=: ", ExportPprof},
    {"massif", "ms_print ", ExportMassif},
    {"model-explorer", "model-explorer MODEL.tflite --node_data_paths ", ExportModelExplorer},
}};

// Prometheus's text format, for any number of processes in one file.
// `earlier` is the text that this one replaces, or a stream at its end. No counter is written below
// its value there, although the ledger takes a block out of the heap's once it finds it in a
// tensor.
// Without `has_each_op`, a process has under 200 series whatever its program does.
Caveats WritePrometheus(std::span<const Report> processes, bool has_each_op, std::istream& earlier,
                        std::ostream& out);

}  // namespace tfmon::report
