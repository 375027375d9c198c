// Prometheus's text format. Users' queries depend on these names: add to them, but change none.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <istream>
#include <map>
#include <ostream>

#include "report/export/exports.h"
#include "report/export/wording.h"
#include "report/model/names.h"
#include "report/strings/escape.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

// By default only this many models, and this many findings, have a series of their own. Every other
// label has a fixed set of values, so no program can flood the server.
constexpr size_t kMostNamedSeries = 10;

std::string Label(std::string_view key, std::string_view value) {
  std::string escaped;
  for (const char c : ForTerminal(value)) {
    if (c == '\\' || c == '"') escaped += '\\';
    escaped += c;
  }
  return fmt::format(",{}=\"{}\"", key, escaped);
}

std::string LabelsOf(const Owner& owner) {
  std::string labels = Label("kind", NameOf(owner.kind));
  if (owner.model >= 0) labels += Label("model", std::to_string(owner.model));
  if (owner.subgraph >= 0) labels += Label("subgraph", std::to_string(owner.subgraph));
  if (owner.IsOp()) {
    labels += Label("node", std::to_string(owner.node)) + Label("phase", NameOf(owner.phase));
  }
  return labels + Label("op", owner.IsOp() ? owner.name : LabelOf(owner));
}

// A pid is used again, and is 1 in every container. The start tells such processes apart.
std::string LabelsOf(const Report& report) {
  constexpr uint64_t kSecond = 1'000'000'000;
  const uint64_t start = report.started_unix_nanoseconds;
  std::string labels = Label("program", report.program) + Label("pid", std::to_string(report.pid));
  if (!report.label.empty()) labels += Label("label", report.label);
  labels += Label("started", fmt::format("{}.{:09}", start / kSecond, start % kSecond));
  return labels.substr(1);
}

// Values by their labels. A collector refuses a file that repeats a series, so equal ones add up.
// Prometheus itself keeps doubles.
using Series = std::map<std::string, double>;

// Gathers each metric's series from all processes: the format wants them together.
class Metrics {
 public:
  void BeginProcess(const Report& report) { processes_.push_back(LabelsOf(report)); }

  void Add(std::string_view name, std::string_view help, const Series& series) {
    Metric* metric = Find(name);
    if (metric == nullptr) metric = &metrics_.emplace_back(Metric{std::string(name), help});
    for (const auto& [labels, value] : series) metric->series[processes_.back() + labels] = value;
  }

  void Add(std::string_view name, std::string_view help, int64_t value) {
    Add(name, help, Series{{"", static_cast<double>(value)}});
  }

  void RaiseCountersTo(std::istream& earlier) {
    for (std::string line; std::getline(earlier, line);) {
      const size_t open = line.find('{');
      const size_t close = line.rfind("} ");
      if (!line.starts_with(kPrefix) || close == std::string::npos || open > close) continue;
      Metric* metric = Find(line.substr(kPrefix.size(), open - kPrefix.size()));
      const std::string labels = line.substr(open + 1, close - open - 1);
      const auto is_its_process = [&](const std::string& own) { return labels.starts_with(own); };
      int64_t value = 0;
      if (metric == nullptr || !metric->IsCounter() ||
          std::none_of(processes_.begin(), processes_.end(), is_its_process) ||
          std::from_chars(&line[close + 2], line.data() + line.size(), value).ec != std::errc()) {
        continue;
      }
      metric->series[labels] = std::max(metric->series[labels], static_cast<double>(value));
    }
  }

  void Write(std::ostream& out) const {
    for (const Metric& metric : metrics_) {
      if (metric.series.empty()) continue;
      out << fmt::format("# HELP {0}{1} {2}\n# TYPE {0}{1} {3}\n", kPrefix, metric.name,
                         metric.help, metric.IsCounter() ? "counter" : "gauge");
      for (const auto& [labels, value] : metric.series)
        out << fmt::format("{}{}{{{}}} {}\n", kPrefix, metric.name, labels, FormatAmount(value));
    }
  }

 private:
  static constexpr std::string_view kPrefix = "tfmon_";

  struct Metric {
    std::string name;
    std::string_view help;
    Series series;

    bool IsCounter() const { return name.ends_with("_total"); }
  };

  Metric* Find(std::string_view name) {
    const auto found = std::find_if(metrics_.begin(), metrics_.end(),
                                    [&](const Metric& metric) { return metric.name == name; });
    return found != metrics_.end() ? &*found : nullptr;
  }

  std::vector<std::string> processes_;  // The labels that begin each one's series.
  std::vector<Metric> metrics_;
};

struct FigureMetric {
  std::string_view name;
  std::string_view help;
  int64_t Figures::* figure;
};

constexpr std::array<FigureMetric, 6> kFigureMetrics = {{
    {"live_bytes", "Bytes allocated and not yet freed.", &Figures::live_bytes},
    {"peak_bytes", "The most bytes that were live at once.", &Figures::peak_bytes},
    {"at_peak_bytes", "Bytes live at the process's peak.", &Figures::bytes_at_peak},
    {"allocated_bytes_total", "Bytes ever allocated.", &Figures::allocated_bytes},
    {"allocations_total", "Blocks ever allocated.", &Figures::allocations},
    {"frees_total", "Blocks ever freed.", &Figures::frees},
}};

bool IsKnown(const Report& report, Allocator allocator, const FigureMetric& metric) {
  // Without the heap, the moment of the process's peak is unknown.
  return report.Sees(allocator) && (report.sees_malloc || metric.figure != &Figures::bytes_at_peak);
}

void AddProcess(const Report& report, Metrics& metrics) {
  metrics.Add(
      "info", "How ops were attributed, and how the process ended.",
      Series{{Label("attached", NameOf(report.attached)) + Label("ended", NameOf(report.ended)),
              static_cast<double>(1)}});
  Series notes;
  for (const Note& note : report.notes) notes[Label("note", note.key)] = 1;
  metrics.Add("note_info", "A reason why figures are less than whole.", notes);
  if (report.attached != Route::kNone) {
    metrics.Add("invokes_total", "Outermost invokes that have ended.",
                static_cast<int64_t>(report.cycles.invokes));
  }
  const auto add_if_known = [&](const char* name, const char* help, std::optional<int64_t> bytes) {
    if (bytes) metrics.Add(name, help, *bytes);
  };
  add_if_known("footprint_bytes", "Memory that the kernel cannot drop, at the latest reading.",
               report.footprint.latest_bytes);
  add_if_known("footprint_peak_bytes", "The highest footprint.", report.needs.footprint_bytes);
  add_if_known("working_set_peak_bytes", "The highest footprint, and the pages that invokes read.",
               report.needs.working_set_bytes);
  if (report.sees_malloc) {
    metrics.Add("process_peak_bytes", "The peak of the three allocators together.",
                report.total.peak_bytes);
  }
  for (const FigureMetric& metric : kFigureMetrics) {
    Series series;
    for (const Allocator allocator : kAllocators) {
      if (IsKnown(report, allocator, metric)) {
        series[Label("allocator", NameOf(allocator))] =
            static_cast<double>(report[allocator].*metric.figure);
      }
    }
    metrics.Add(metric.name, metric.help, series);
  }
}

void AddModels(const Report& report, size_t most_named, Metrics& metrics) {
  std::vector<size_t> busiest(report.models.size());
  std::iota(busiest.begin(), busiest.end(), 0);
  std::ranges::stable_sort(busiest, std::greater(),
                           [&](size_t model) { return report.models[model].cycles.invokes; });
  busiest.resize(std::min(busiest.size(), most_named));
  Series models;
  for (const size_t model : busiest)
    models[Label("model", std::to_string(model)) + Label("path", report.models[model].path)] = 1;
  metrics.Add("model_info", "The file that a model was read from.", models);
}

void AddOwners(const Report& report, Metrics& metrics) {
  std::vector<std::pair<std::string, const Owner*>> owners;
  Series calls;
  for (const Owner& owner : report.owners) {
    if (owner.heap.allocations == 0 && owner.tensors.allocations == 0 &&
        owner.arenas.allocations == 0) {
      continue;
    }
    owners.emplace_back(LabelsOf(owner), &owner);
    if (owner.calls > 0) calls[owners.back().first] += static_cast<double>(owner.calls);
  }
  metrics.Add("op_calls_total", "Times that the op, subgraph or scope ran.", calls);
  for (const FigureMetric& metric : kFigureMetrics) {
    Series series;
    for (const Allocator allocator : kAllocators) {
      if (!IsKnown(report, allocator, metric)) continue;
      // An owner's peak is known for the heap; for the others, only that of its largest block.
      if (metric.figure == &Figures::peak_bytes && allocator != Allocator::kHeap) continue;
      const std::string allocator_label = Label("allocator", NameOf(allocator));
      for (const auto& [labels, owner] : owners) {
        const Figures& figures = (*owner)[allocator];
        if (figures.allocations != 0)
          series[labels + allocator_label] += static_cast<double>(figures.*metric.figure);
      }
    }
    metrics.Add(fmt::format("op_{}", metric.name), metric.help, series);
  }
}

void AddBreakdown(const Report& report, Metrics& metrics) {
  if (!report.latest_breakdown) return;
  const bool sees_all = !report.Has(Limitation::kPagesUnknown) &&
                        std::all_of(kAllocators.begin(), kAllocators.end(),
                                    [&](Allocator allocator) { return report.Sees(allocator); });
  Series parts;
  for (const BreakdownPart& part : report.latest_breakdown->parts) {
    if (sees_all || part.resident_bytes != 0)
      parts[Label("part", part.key)] = static_cast<double>(part.resident_bytes);
  }
  metrics.Add("resident_bytes", "RSS by part, at the latest breakdown; some are inferred.", parts);
}

// The findings come by their cost. Those after the first `most_named` are summed by kind.
void AddFindings(const Report& report, size_t most_named, Metrics& metrics) {
  Series findings;
  Series rates;
  std::optional<double> seconds_left;
  for (size_t rank = 0; rank < report.findings.size(); ++rank) {
    const Finding& finding = report.findings[rank];
    const std::string labels =
        Label("finding", finding.kind->key) +
        (finding.owner && rank < most_named ? LabelsOf(report.owners[*finding.owner]) : "");
    findings[labels] += finding.bytes;
    if (!finding.kind->is_leak) continue;
    if (finding.bytes_per_hour) rates[labels] += static_cast<double>(*finding.bytes_per_hour);
    if (finding.seconds_left && (!seconds_left || finding.seconds_left < seconds_left))
      seconds_left = finding.seconds_left;
  }
  metrics.Add("finding_bytes", "A finding's bytes; per cycle for leaks and steady allocation.",
              findings);
  metrics.Add("leak_found", "1 if a leak was found, and otherwise 0.",
              report.leaks.answer == Leaks::kFound ? 1 : 0);
  metrics.Add("leak_verdict_known", "0 while the run can neither show a leak nor rule one out.",
              report.leaks.answer != Leaks::kUnknown ? 1 : 0);
  metrics.Add("leak_bytes_per_hour", "A leak's rate, at the run's pace.", rates);
  if (seconds_left) {
    metrics.Add("leak_time_left_seconds", "Until the fastest leak reaches a limit on memory.",
                Rounded(*seconds_left));
  }
}

}  // namespace

Caveats WritePrometheus(std::span<const Report> processes, bool has_each_op, std::istream& earlier,
                        std::ostream& out) {
  Caveats caveats;
  Metrics metrics;
  for (const Report& report : processes) {
    const std::string whose =
        processes.size() > 1 ? fmt::format("{}, pid {}: ", report.program, report.pid) : "";
    for (const std::string& caveat : FigureCaveats(report)) caveats.push_back(whose + caveat);
    metrics.BeginProcess(report);
    const size_t most_named = has_each_op ? SIZE_MAX : kMostNamedSeries;
    AddProcess(report, metrics);
    AddModels(report, most_named, metrics);
    if (has_each_op) AddOwners(report, metrics);
    AddBreakdown(report, metrics);
    AddFindings(report, most_named, metrics);
  }
  metrics.RaiseCountersTo(earlier);
  for (const std::string& caveat : caveats) out << "# tfmon: " << ForTerminal(caveat) << '\n';
  metrics.Write(out);
  return caveats;
}

}  // namespace tfmon::report
