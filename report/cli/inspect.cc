// tfmon inspect: takes a snapshot of a process, a core or a dump, and prints its report.
#include "hooks/inspect/micro_arenas.h"
#include "hooks/inspect/snapshot.h"
#include "report/cli/captures.h"
#include "report/cli/commands.h"
#include "report/cli/suggestions.h"
#include "report/cli/terminal.h"

namespace tfmon::cli {
namespace {

std::string WriteSnapshot(const InspectOptions& options) {
  if (options.address)
    return inspect::ExplainDump({options.target, *options.address, options.model, options.output});
  Progress progress;
  return inspect::TakeSnapshot(
      {.pid = AsPid(options.target),
       .path = options.target,
       .output = options.output,
       .micro_model = options.model,
       .show_progress = [&](uint64_t done, uint64_t total) { progress.Show(done, total); }});
}

}  // namespace

int Inspect(const InspectOptions& options) {
  const std::string path = WriteSnapshot(options);
  Tell("the snapshot is in " + ShellWord(path));
  // A path of digits alone would be taken for a pid.
  return PrintReport({.paths = {AsPid(path) ? "./" + path : path},
                      .format = options.format,
                      .view = {.style = options.style}});
}

}  // namespace tfmon::cli
