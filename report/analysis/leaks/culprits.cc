#include "report/analysis/leaks/culprits.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "report/analysis/leaks/fate.h"
#include "report/analysis/leaks/kinds.h"
#include "report/analysis/leaks/pace.h"
#include "report/analysis/leaks/wording.h"
#include "report/strings/units.h"

namespace tfmon::report::leaks {
namespace {

using Parts = std::vector<Growth>;  // The fastest first.

const FindingKind& KindOf(const Growth& growth) {
  if (growth.judgement.outcome == Judgement::Outcome::kBacklog) return kBacklog;
  if (growth.axis->kind == AxisKind::kIdleTime) return kOverTime;
  return growth.axis->kind == AxisKind::kInvokes ? kPerInvoke : kPerInterpreter;
}

const GrowingSite* SiteOf(const Growth& growth) {
  return SiteOf(*growth.account, growth.judgement);
}
Fate FateOf(const Growth& growth) { return FateOf(*growth.account, growth.judgement); }

// Outside invokes and loads, the runtime's library allocates for its caller: an output's copy, or
// the queue and the state of a framework that is linked with it.
bool IsForTheCaller(const Growth& growth) {
  if (growth.account->owner != kRuntimeOwner || growth.axis->kind == AxisKind::kLoads) return false;
  if (growth.account->steady_bytes < growth.judgement.bytes / 2) return true;
  const GrowingSite* site = SiteOf(growth);
  return site != nullptr && !site->is_in_invokes;
}

bool IsOfPythonsPools(const Report& report, const Growth& growth) {
  return growth.account->kind == AccountKind::kAnonymousMapping && report.IsPython() &&
         growth.judgement.bytes == growth.judgement.blocks * kPythonPoolBytes;
}

// What a Python program itself holds is freed at its exit, and the pools go with it.
bool IsLostByAnExtension(const Report& report, const Growth& growth) {
  return growth.account->owner == kApplicationOwner && IsOfPythonsPools(report, growth) &&
         report.HasCleanedUp() && FateOf(growth) == Fate::kKept;
}

bool EqualsAModelsSize(const Report& report, const Growth& growth) {
  constexpr int64_t kLeastModelBytes = 16'000;
  return std::any_of(report.models.begin(), report.models.end(), [&](const ModelInfo& model) {
    const auto bytes = static_cast<double>(model.bytes);
    return model.bytes >= kLeastModelBytes && model.cycles.interpreters_created > 1 &&
           std::abs(growth.judgement.rate - bytes) <= 0.03 * bytes + 4096;
  });
}

std::string AdviceOutsideTflite(const FindingKind& kind) {
  if (&kind == &kBacklog) return "Limit the queue, or drop or hold back input when it is full.";
  if (&kind == &kOverTime)
    return "Look at what the program keeps while it is not invoking, such as on a path for errors.";
  if (&kind == &kPerInterpreter)
    return "Look at what the program keeps from each load, or reuse one interpreter.";
  return "Look at what the program keeps from each inference, and limit any queue.";
}

std::string AdviceInsideTflite(const Owner& owner, const Growth& growth) {
  if (owner.kind == OwnerKind::kRuntime) {
    return growth.axis->kind == AxisKind::kLoads
               ? "Check that the program deletes each load's model, options and delegates too, or "
                 "reuse one interpreter."
               : "It is allocated between the ops. Check what the program has asked the runtime to "
                 "keep, such as a profile.";
  }
  const bool is_the_runtimes = owner.is_builtin || owner.name == "TfLiteXNNPackDelegate";
  if (!is_the_runtimes) {
    return std::string("Fix the ") + (owner.kind == OwnerKind::kDelegate ? "delegate" : "op") +
           ", or tell whoever wrote it.";
  }
  if (growth.axis->kind == AxisKind::kLoads) {
    return "The runtime keeps this after its interpreter is destroyed. Reuse one interpreter, or "
           "try other delegate options or another runtime version.";
  }
  return FateOf(growth) != Fate::kKept
             ? "The op's state grows until its interpreter is destroyed. Reset the model's state, "
               "or build a new interpreter from time to time."
             : "One of the runtime's own kernels keeps this: reset the model's state, if it has "
               "any, or update the runtime.";
}

// The figures, the history and the site, but no culprit.
Finding Describe(const FindingKind& kind, const Parts& parts) {
  const Growth& main = parts[0];
  double bytes = 0;
  for (const Growth& part : parts)
    bytes += kind.cycle == Cycle::kNone ? part.judgement.bytes_in_all : part.judgement.rate;
  Finding finding{.kind = &kind, .bytes = bytes, .evidence = RiseText(main), .fit = FitOf(main)};
  if (const GrowingSite* site = SiteOf(main)) finding.site = site->frames;
  return finding;
}

void SetCulprit(const Report& report, const Growth& main, Finding& finding) {
  const size_t owner = main.account->owner;
  const FindingKind& kind = *finding.kind;
  if (IsLostByAnExtension(report, main)) {
    finding.owner = owner;
    finding.evidence +=
        " They are pools of Python objects that even the exit did not free, so a C extension "
        "probably loses them, which may be the runtime's wrapper.";
    finding.advice = "Leave calls out of the loop until sys.getallocatedblocks() stays level.";
    if (report.runtime_path.substr(0, report.runtime_path.rfind('/'))
            .ends_with("/tflite_runtime")) {
      finding.advice +=
          " tflite-runtime 2.14 loses objects in each get_signature_list(); ai-edge-litert does "
          "not.";
    }
    return;
  }
  if (IsForTheCaller(main)) {
    finding.evidence += " The runtime's library allocated them for its caller, outside any invoke.";
  }
  finding.owner = KeeperOf(main);
  finding.is_outside_tflite = IsOutsideTflite(report.owners[*finding.owner]);
  if (&kind == &kBacklog) {
    finding.evidence += " They were then freed: a backlog, which grew for as long as input came.";
  } else if (FateOf(main) == Fate::kFreed) {
    finding.evidence +=
        " They were freed at the end, so they were not lost: a backlog, or kept results.";
  }
  if (ThreadsOf(main) != 0) {
    finding.advice = "End each thread, and join or detach it.";
  } else {
    finding.advice = finding.is_outside_tflite ? AdviceOutsideTflite(kind)
                                               : AdviceInsideTflite(report.owners[owner], main);
  }
}

Finding FindingOf(const Report& report, const Survey& survey, const Parts& parts) {
  const Growth& main = parts[0];
  Finding finding = Describe(KindOf(main), parts);
  for (const Growth& doubt : survey.doubts) {
    if (doubt.account != nullptr && doubt.account->owner == main.account->owner &&
        doubt.axis == main.axis && doubt.judgement.bytes > main.judgement.bytes) {
      finding.evidence += " Another " + FormatBytes(Rounded(doubt.judgement.bytes)) +
                          " came in steps that are too few to judge, and is not in the rate.";
    }
  }
  if (report.IsPython() && KeeperOf(main) == kApplicationOwner &&
      main.judgement.bytes < kPythonPoolBytes / 4)
    finding.evidence +=
        " That leaves out Python's small objects, whose pools grow 1 MiB at a time.";
  if (finding.kind == &kPerInterpreter && EqualsAModelsSize(report, main))
    finding.evidence += " That is the model's size for each load.";
  SetCulprit(report, main, finding);
  if (IsOfPythonsPools(report, main) && !finding.site.empty()) {
    finding.evidence +=
        " The site is where Python's pools filled up, which a temporary can do too; "
        "PYTHONMALLOC=malloc gives the line whose objects stay.";
  }
  if (finding.kind->is_leak) AddPace(report, parts, finding);
  return finding;
}

double RiseOf(const TimeSeries& series, const Judgement& over) {
  return series.windows.empty() ? 0 : series.At(over.to).low - series.At(over.from).low;
}

std::string AndThreads(double threads) {
  return threads >= 1 ? ", with " + FormatCountOf(Rounded(threads), "thread") : "";
}

// Those that began while the axis was read.
double NewThreadsOn(const AxisSeries& axis) {
  double threads = 0;
  for (const AccountSeries& account : axis.accounts) {
    if (account.kind == AccountKind::kThreadStacks && account.stack_bytes > 0)
      threads += (account.series.latest - account.series.windows[0].low) / account.stack_bytes;
  }
  return threads;
}

Finding FindingOfInterpreters(const Report& report, const Growth& pile) {
  const double last_load = report.AxisOf(-1, AxisKind::kLoads).last_seconds;
  const double alive = pile.series->latest;
  double idle = alive;
  for (const AxisSeries& axis : report.axes) {
    if (axis.last_seconds >= last_load) idle -= axis[Series::kUsedInterpreters].latest;
  }
  const TimeSeries& total = (*pile.axis)[Series::kTotal];
  const double bytes_each = std::max(0.0, RiseOf(total, pile.judgement) / pile.judgement.bytes);
  Growth growth{pile.axis, nullptr, &total, pile.judgement};
  growth.judgement.rate *= bytes_each;
  growth.judgement.blocks = 0;
  growth.judgement.from_bytes = total.windows.empty() ? 0 : total.At(pile.judgement.from).low;
  Finding finding{.kind = &kNotDestroyed,
                  .bytes = bytes_each,
                  .owner = kApplicationOwner,
                  .is_outside_tflite = true,
                  .evidence = "Interpreters keep piling up: " + FormatCount(Rounded(alive)) +
                              " were alive" + AndThreads(NewThreadsOn(*pile.axis)) + ", and " +
                              FormatCount(Rounded(idle)) +
                              " of them idle, with no invoke since the last was built.",
                  .advice = "Destroy or close each interpreter when it is done with, or reuse one.",
                  .fit = FitOf(growth),
                  .idle_interpreters = Rounded(idle)};
  AddPace(report, {&growth, 1}, finding);
  return finding;
}

// A delegate holds what it and the runtime have allocated for it.
bool IsOfDelegates(const Report& report, const Growth& growth) {
  const OwnerKind kind = report.owners[growth.account->owner].kind;
  return &KindOf(growth) == &kPerInterpreter &&
         (kind == OwnerKind::kRuntime || kind == OwnerKind::kDelegate || ThreadsOf(growth) != 0);
}

std::optional<Finding> FindingOfDelegates(const Report& report, const Growth& pile, Parts parts) {
  std::erase_if(parts, [](const Growth& part) { return ThreadsOf(part) != 0; });
  if (parts.empty()) return std::nullopt;
  Finding finding = Describe(kPerInterpreter, parts);
  finding.owner = kApplicationOwner;
  finding.is_outside_tflite = true;
  finding.evidence = "The interpreters are destroyed, but not their delegates: " +
                     FormatCount(Rounded(pile.series->latest)) + " had piled up by the last load" +
                     AndThreads(NewThreadsOn(*pile.axis)) + ".";
  finding.advice = "Delete each delegate after its interpreter, or use one for all.";
  AddPace(report, parts, finding);
  return finding;
}

}  // namespace

size_t KeeperOf(const Growth& growth) {
  return IsForTheCaller(growth) ? kApplicationOwner : growth.account->owner;
}

std::vector<Finding> FindingsOf(const Report& report, const Survey& survey) {
  Parts found = survey.found;
  std::stable_sort(found.begin(), found.end(), [](const Growth& a, const Growth& b) {
    return a.judgement.rate > b.judgement.rate;
  });
  Parts of_delegates;
  std::map<std::pair<size_t, std::string_view>, Parts> by_owner;
  for (const Growth& growth : found) {
    (survey.delegates && IsOfDelegates(report, growth)
         ? of_delegates
         : by_owner[{KeeperOf(growth), KindOf(growth).key}])
        .push_back(growth);
  }
  std::vector<Finding> findings;
  if (survey.interpreters) findings.push_back(FindingOfInterpreters(report, *survey.interpreters));
  if (survey.delegates) {
    if (auto finding = FindingOfDelegates(report, *survey.delegates, of_delegates))
      findings.push_back(std::move(*finding));
  }
  for (const auto& [key, parts] : by_owner) findings.push_back(FindingOf(report, survey, parts));
  return findings;
}

}  // namespace tfmon::report::leaks
