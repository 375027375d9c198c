#include "report/cli/runs.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>

#include "report/analysis/remedies/remedies.h"
#include "report/cli/captures.h"
#include "report/cli/commands.h"
#include "report/model/names.h"

namespace tfmon::cli {
namespace {

using report::Report;
using report::Worker;

double StartOf(const Report& report) {
  return static_cast<double>(report.started_unix_nanoseconds) / 1e9;
}
double BirthOf(const Report& report) { return StartOf(report) + report.ancestry.born_seconds; }

// A process that was killed, or waits for its workers, may have lived long after its last record.
double DeathOf(const Report& report, const Run& run) {
  double death = StartOf(report) + report.seconds;
  if (report.ended == report::Ending::kRunning) return INFINITY;
  for (const Process& other : run.processes) {
    if (other.report.ancestry.parent_pid == report.pid && report.end.exit != Exit::kExec)
      death = std::max(death, StartOf(other.report) + other.report.seconds);
  }
  return death;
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
                .is_fork = report.forked_from != 0,
                .unshared_bytes = report.ancestry.unshared_bytes,
                .packed_bytes = PackedBy(report),
                .leaks = std::string(NameOf(report.leaks.answer))};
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

// The birth at which those alive have the most PSS together.
double FullestMoment(const std::vector<std::pair<double, double>>& lives, const Run& run) {
  std::vector<std::pair<double, int64_t>> changes;
  for (size_t index = 0; index < lives.size(); ++index) {
    const auto& breakdown = run.processes[index].report.breakdown;
    const int64_t bytes =
        breakdown ? breakdown->pss_bytes.value_or(breakdown->private_bytes.value_or(0)) : 0;
    changes.insert(changes.end(), {{lives[index].first, bytes}, {lives[index].second, -bytes}});
  }
  std::sort(changes.begin(), changes.end());
  std::pair<int64_t, double> fullest{};
  int64_t bytes = 0;
  for (const auto& [time, change] : changes) fullest = std::max(fullest, {bytes += change, time});
  return fullest.second;
}

void AddWorkers(Run& run) {
  const auto merit_of = [](const Process& process) {
    const Report& report = process.report;
    return std::tuple(report.leaks.answer == report::Leaks::kFound, report.cycles.invokes,
                      report.attached != Route::kNone, BirthOf(report));
  };
  run.lead = std::max_element(
                 run.processes.begin(), run.processes.end(),
                 [&](const Process& a, const Process& b) { return merit_of(a) < merit_of(b); }) -
             run.processes.begin();
  if (run.processes.size() < 2) return;
  std::vector<std::pair<double, double>> lives;
  lives.reserve(run.processes.size());
  for (const Process& process : run.processes)
    lives.emplace_back(BirthOf(process.report), DeathOf(process.report, run));
  const double moment = FullestMoment(lives, run);
  std::vector<Worker> workers;
  for (const auto& [index, depth] : TreeOf(run)) {
    workers.push_back(Describe(run.processes[index].report, depth));
    workers.back().is_concurrent = lives[index].first <= moment && moment < lives[index].second;
  }
  Report& lead = run.processes[run.lead].report;
  lead.workers = std::move(workers);
  lead.remedies = RemediesOf(lead);
}

}  // namespace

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
  for (Run& run : runs) AddWorkers(run);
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
              " captures, of several runs; name one ('tfmon report' lists them)");
}

}  // namespace tfmon::cli
