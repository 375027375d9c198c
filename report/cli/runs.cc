#include "report/cli/runs.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>

#include "report/analysis/remedies/remedies.h"
#include "report/analysis/remedies/working_set.h"
#include "report/cli/captures.h"
#include "report/cli/commands.h"
#include "report/cli/run_footprint.h"
#include "report/cli/suggestions.h"
#include "report/model/names.h"

namespace tfmon::cli {
namespace {

using report::Report;
using report::Worker;

double StartOf(const Report& report) {
  return static_cast<double>(report.started_unix_nanoseconds) / 1e9;
}
double BirthOf(const Report& report) { return StartOf(report) + report.ancestry.born_seconds; }

double LastSeenOf(const Report& report) { return StartOf(report) + report.seconds; }

// A process that was killed may have lived long after its last record. It is taken to have lived
// until another took its place, as a server's worker does, or else to the end of the run.
double DeathOf(const Report& report, const Run& run) {
  if (report.ended == report::Ending::kExit ||
      (report.IsWatched() && report.ended != report::Ending::kRunning))
    return LastSeenOf(report);
  if (report.ended == report::Ending::kRunning) return INFINITY;
  const auto successor = std::ranges::find_if(run.processes, [&](const Process& other) {
    return BirthOf(other.report) > LastSeenOf(report) && other.report.program == report.program &&
           other.report.ancestry.parent_pid == report.ancestry.parent_pid;
  });
  return successor != run.processes.end() ? std::nextafter(BirthOf(successor->report), 0.0)
                                          : INFINITY;
}

// Weights that a fork inherited, and still shares, are not its own. A model is left out unless
// its identity says which bytes it has.
std::vector<std::pair<int64_t, int64_t>> PackedBy(const Report& report) {
  std::map<int64_t, int64_t> packed;
  int64_t sum = 0;
  for (const report::LayerInfo& layer : report.layers) {
    if (layer.model < 0) continue;
    const report::ModelInfo& model = report.models[layer.model];
    if (model.identity && model.versions == 1)
      packed[*model.identity] += layer.packed_bytes.value_or(0);
    sum += layer.packed_bytes.value_or(0);
  }
  if (!report.breakdown) return {};
  const int64_t made_itself =
      report.breakdown->anonymous_bytes.value_or(0) - report.ancestry.inherited_bytes;
  const int64_t planned = report.breakdown->ResidentIn(Detail::kWorkspace);
  if (report.forked_from != 0 && made_itself - planned / 2 < sum / 2) return {};
  return {packed.begin(), packed.end()};
}

Worker Describe(const Report& report, int depth) {
  Worker worker{.program = report.program,
                .pid = report.pid,
                .depth = depth,
                .ending = EndingOf(report),
                .invokes = static_cast<int64_t>(report.cycles.invokes),
                .footprint_bytes = report.needs.footprint_bytes,
                .own_bytes = OwnBytesOf(report),
                .is_fork = report.forked_from != 0,
                .unshared_bytes = report.ancestry.unshared_bytes,
                .packed_bytes = PackedBy(report),
                .leaks = std::string(NameOf(report.leaks.answer))};
  if (report.IsWatched()) worker.rss_bytes = report.highest.rss_bytes;
  if (const auto& breakdown = report.breakdown) {
    worker.rss_bytes = breakdown->rss_bytes;
    worker.pss_bytes = breakdown->pss_bytes;
    worker.anonymous_bytes = breakdown->anonymous_bytes;
    worker.private_bytes = breakdown->private_bytes;
  }
  for (const report::Finding& finding : report.findings)
    worker.findings.push_back(HeadlineOf(report, finding));
  return worker;
}

// Parents before their children. Returns each process's place in the run, and its depth.
std::vector<std::pair<size_t, int>> TreeOf(const Run& run) {
  std::map<int, size_t> latest;  // By pid, which an exec keeps.
  std::vector<std::vector<size_t>> children(run.processes.size());
  std::vector<std::pair<size_t, int>> pending;
  for (size_t index = 0; index < run.processes.size(); ++index) {
    const Report& report = run.processes[index].report;
    auto parent =
        latest.find(report.forked_from != 0 ? report.forked_from : report.ancestry.parent_pid);
    // Such as a fork server, which has no capture.
    if (const auto& root = report.ancestry.run;
        parent == latest.end() && root && root->first != report.pid)
      parent = latest.find(static_cast<int>(root->first));
    if (parent != latest.end()) {
      children[parent->second].push_back(index);
    } else {
      pending.insert(pending.begin(), {index, 0});
    }
    latest[report.pid] = index;
  }
  std::vector<std::pair<size_t, int>> tree;
  while (!pending.empty()) {
    const auto [index, depth] = tree.emplace_back(pending.back());
    pending.pop_back();
    for (auto child = children[index].rbegin(); child != children[index].rend(); ++child)
      pending.emplace_back(*child, depth + 1);
  }
  return tree;
}

void AddWorkers(Run& run) {
  const auto merit_of = [](const Process& process) {
    const Report& report = process.report;
    return std::tuple(report.attached != Route::kNone, report.leaks.answer == report::Leaks::kFound,
                      report.cycles.invokes, !report.IsWatched(), BirthOf(report));
  };
  run.lead = std::max_element(
                 run.processes.begin(), run.processes.end(),
                 [&](const Process& a, const Process& b) { return merit_of(a) < merit_of(b); }) -
             run.processes.begin();
  Report& lead = run.processes[run.lead].report;
  if (run.processes.size() < 2) {
    const auto& root = lead.ancestry.run;
    if (lead.ancestry.worker_pid == 0 && (!root || root->first == lead.pid))
      lead.run_needs = lead.needs;
    return;
  }
  std::vector<Life> lives;
  lives.reserve(run.processes.size());
  for (const Process& process : run.processes)
    lives.push_back({&process.report, BirthOf(process.report), DeathOf(process.report, run)});
  const RunFootprint fullest = FootprintOfRun(lives);
  std::vector<Worker> workers;
  report::PagesRead pages;
  int64_t highest_working_set = 0;
  for (const auto& [index, depth] : TreeOf(run)) {
    const Report& report = run.processes[index].report;
    highest_working_set = std::max(highest_working_set, report.needs.working_set_bytes.value_or(0));
    workers.push_back(Describe(report, depth));
    workers.back().is_concurrent =
        lives[index].birth <= fullest.moment && fullest.moment <= lives[index].death;
    if (!workers.back().is_concurrent) continue;
    for (const auto& [file, bytes] : report.pages_read) pages[file] = std::max(pages[file], bytes);
  }
  if (lead.needs.footprint_bytes) {
    lead.run_needs = report::NeedsOf(fullest.bytes, pages);
    lead.run_needs->working_set_bytes =
        std::max<std::optional<int64_t>>(lead.run_needs->working_set_bytes, highest_working_set);
  }
  lead.workers = std::move(workers);
  lead.remedies = RemediesOf(lead);
}

}  // namespace

std::vector<Process> TakeSuperseded(std::vector<Process>& processes) {
  std::multimap<int, std::pair<double, double>> own_captures;
  for (const auto& [path, report] : processes) {
    const bool has_left = report.ended == report::Ending::kExit && report.end.exit == Exit::kExec;
    if (!report.IsWatched())
      own_captures.insert(
          {report.pid, {BirthOf(report), has_left ? LastSeenOf(report) : INFINITY}});
  }
  // The watcher sees a process up to one round late, and it dates a capture from then.
  const auto is_kept = [&](const Process& process) {
    const auto [first, last] = own_captures.equal_range(process.report.pid);
    return !process.report.IsWatched() || std::none_of(first, last, [&](const auto& own) {
      return own.second.first <= LastSeenOf(process.report) &&
             BirthOf(process.report) <= own.second.second;
    });
  };
  const auto kept_end = std::stable_partition(processes.begin(), processes.end(), is_kept);
  std::vector<Process> taken(std::make_move_iterator(kept_end),
                             std::make_move_iterator(processes.end()));
  processes.erase(kept_end, processes.end());
  return taken;
}

report::Report LeadOf(Run run) { return std::move(run.processes[run.lead].report); }

RunReports ReportsOf(const Run& run) {
  RunReports reports{run.processes[run.lead].report};
  for (const Process& process : run.processes) reports.all.push_back(&process.report);
  return reports;
}

std::vector<Run> RunsOf(std::vector<Process> processes) {
  std::stable_sort(processes.begin(), processes.end(), [](const Process& a, const Process& b) {
    return BirthOf(a.report) < BirthOf(b.report);
  });
  std::vector<Run> runs;
  std::map<std::pair<int64_t, int64_t>, size_t> places;
  for (Process& process : processes) {
    const auto& key = process.report.ancestry.run;
    const size_t place = key ? places.try_emplace(*key, runs.size()).first->second : runs.size();
    (place == runs.size() ? runs.emplace_back() : runs[place])
        .processes.push_back(std::move(process));
  }
  for (Run& run : runs) {
    TakeSuperseded(run.processes);
    AddWorkers(run);
  }
  return runs;
}

Run OneRun(const std::string& path) {
  std::error_code ignored;
  std::vector<Process> processes;
  for (const std::string& file :
       std::filesystem::is_directory(path, ignored) ? LatestCapturesIn(path) : std::vector{path})
    processes.push_back({file, Open(file).report});
  const size_t count = processes.size();
  std::vector<Run> runs = RunsOf(std::move(processes));
  const auto lacks_tflite = [](const Run& run) {
    return std::all_of(run.processes.begin(), run.processes.end(), [](const Process& process) {
      return process.report.attached == Route::kNone;
    });
  };
  // A later run of the same program has failed before it got that far, and is the one meant.
  const auto first = std::find_if_not(runs.begin(), runs.end(), lacks_tflite);
  const bool was_run_again =
      first != runs.end() && std::any_of(first + 1, runs.end(), [&](const Run& later) {
        return later.processes[0].report.program == first->processes[0].report.program;
      });
  if (runs.size() > 1 && !was_run_again) std::erase_if(runs, lacks_tflite);
  if (runs.size() == 1) return std::move(runs[0]);
  throw Error(path + ": this directory has " + std::to_string(count) +
              " captures, of several runs" + NameOneIn(path));
}

}  // namespace tfmon::cli
