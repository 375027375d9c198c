// Turns trends into findings: who keeps the bytes, how fast they grow, and what to do. The owner
// that allocated a block is not always the one that keeps it.
#include "report/analysis/leaks/leak_findings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "report/analysis/leaks/account_trends.h"
#include "report/analysis/leaks/pace.h"
#include "report/model/sites.h"
#include "report/strings/units.h"

namespace tfmon::report::leaks {
namespace {

bool IsOutsideTflite(const Owner& owner) {
  return owner.kind == OwnerKind::kApplication || owner.kind == OwnerKind::kScope;
}

// The number of threads whose stacks the growth is, or 0 for any other account.
int64_t ThreadsOf(const AccountTrend& one) {
  return one.account->kind == AccountKind::kThreadStacks ? Rounded(one.trend.blocks) : 0;
}

// "The heap grew by 20.0 MB in 2,000 blocks over 2,000 invokes."
std::string RiseText(const AccountTrend& one) {
  const Trend& trend = one.trend;
  const AxisKind axis = one.axis->kind;
  const std::string bytes = FormatBytes(Rounded(trend.bytes));
  std::string span = " over " + SpanText(axis, trend.to - trend.from);
  if (axis == AxisKind::kIdleTime) span += " with no invokes to account for it";
  if (ThreadsOf(one) != 0) {
    return "The stacks of " + FormatCountOf(ThreadsOf(one), "more thread") + " stayed mapped" +
           span + ": " + bytes + " of address space, of which only the used pages are resident.";
  }
  const bool is_heap = one.account->kind == AccountKind::kHeap;
  const int64_t blocks = Rounded(trend.blocks);
  // Where other blocks were freed meanwhile, the count says nothing of those that stayed.
  const std::string how =
      blocks == 0 || trend.shape == Shape::kDoubling ? " in blocks that keep growing"
      : blocks > 0 ? " in " + FormatCountOf(blocks, is_heap ? "block" : "mapping")
                   : "";
  return (is_heap ? "The heap grew by " : "Mapped memory grew by ") +
         std::string(one.is_part ? "about " : "") + bytes + how + span + '.';
}

// Sets a leak's rates by the clock, from which AddPace goes on.
void SetRates(const Facts& facts, std::span<const AccountTrend> parts, Finding& finding) {
  for (const AccountTrend& part : parts) {
    const double rate = part.trend.rate * CyclesInASecond(*part.axis);
    if (part.account == nullptr || part.account->kind == AccountKind::kHeap) {
      finding.heap_bytes_a_second += rate * PaddedShareOf(facts, part.trend);
    } else {
      finding.mapped_bytes_a_second += rate;
    }
  }
}

using Parts =
    std::vector<AccountTrend>;  // The accounts that one finding is made of, fastest first.

const FindingKind& KindOf(const AccountTrend& one) {
  if (one.trend.outcome == Trend::Outcome::kBacklog) return kBacklog;
  if (one.axis->kind == AxisKind::kIdleTime) return kOverTime;
  return one.axis->kind == AxisKind::kInvokes ? kPerInvoke : kPerInterpreter;
}

const GrowingSite* SiteOf(const AccountTrend& one) {
  return one.site != nullptr || one.is_part ? one.site : MainSiteOf(*one.account, one.trend);
}

// A list or a table, which grows by replacing its one block.
bool IsContainer(const AccountTrend& one) {
  return one.account->kind == AccountKind::kHeap && one.trend.blocks < 2;
}

// Outside invokes and loads, the runtime's library allocates for its caller: an output's copy, or
// the queue and the state of a framework that is linked with it.
bool IsForTheCaller(const AccountTrend& one) {
  if (one.account->owner != kRuntimeOwner || one.axis->kind == AxisKind::kLoads) return false;
  if (one.account->steady_bytes < one.trend.bytes / 2) return true;
  const GrowingSite* site = SiteOf(one);
  return site != nullptr && !site->is_in_invokes;
}

bool IsOfPythonsPools(const Facts& facts, const AccountTrend& one) {
  if (one.account->kind != AccountKind::kAnonymousMapping || !facts.IsPython()) return false;
  const GrowingSite* site = SiteOf(one);
  return (site != nullptr && site->index && facts.sites[*site->index].IsPythonsPools()) ||
         ((site == nullptr || !site->index || facts.unread_python) &&
          one.trend.bytes == one.trend.blocks * kPythonPoolBytes);
}

// What a Python program itself holds is freed at its exit, and the pools go with it.
bool IsLostByAnExtension(const Facts& facts, const AccountTrend& one) {
  return one.account->owner == kApplicationOwner && IsOfPythonsPools(facts, one) &&
         facts.HasCleanedUp() && StateAtExitOf(one) == StateAtExit::kKept;
}

bool EqualsAModelsSize(const Facts& facts, const AccountTrend& one) {
  constexpr int64_t kLeastModelBytes = 16'000;
  return std::any_of(facts.models.begin(), facts.models.end(), [&](const ModelInfo& model) {
    const auto bytes = static_cast<double>(model.bytes);
    return model.bytes >= kLeastModelBytes && model.cycles.interpreters_created > 1 &&
           std::abs(one.trend.rate - bytes) <= 0.03 * bytes + 4096;
  });
}

std::string AdviceOutsideTflite(const Facts& facts, const FindingKind& kind) {
  if (&kind == &kBacklog) return "Limit the queue, or drop or hold back input when it is full.";
  if (facts.attached == Route::kNone)
    return "Look at what the program keeps as it runs, and limit any queue or cache.";
  if (&kind == &kOverTime)
    return "Look at what the program keeps while it is not invoking, such as on a path for errors.";
  if (&kind == &kPerInterpreter)
    return "Look at what the program keeps from each load, or reuse one interpreter.";
  return "Look at what the program keeps from each inference, and limit any queue.";
}

std::string AdviceInsideTflite(const Owner& owner, const AccountTrend& one) {
  if (owner.kind == OwnerKind::kRuntime) {
    return one.axis->kind == AxisKind::kLoads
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
  if (one.axis->kind == AxisKind::kLoads) {
    return "The runtime keeps this after its interpreter is destroyed. Reuse one interpreter, or "
           "try other delegate options or another runtime version.";
  }
  return StateAtExitOf(one) != StateAtExit::kKept
             ? "The op's state grows until its interpreter is destroyed. Reset the model's state, "
               "or build a new interpreter from time to time."
             : "One of the runtime's own kernels keeps this: reset the model's state, if it has "
               "any, or update the runtime.";
}

// A finding with its figures, history and site, but no owner or advice yet.
Finding Describe(const FindingKind& kind, const Parts& parts) {
  const AccountTrend& main = parts[0];
  double bytes = 0;
  for (const AccountTrend& part : parts)
    bytes += kind.cycle == Cycle::kNone ? part.trend.bytes_in_all : part.trend.rate;
  Finding finding{.kind = &kind, .bytes = bytes, .evidence = RiseText(main), .fit = FitOf(main)};
  if (const GrowingSite* site = SiteOf(main)) finding.site = site->frames;
  return finding;
}

// What the site's stack tells of who keeps blocks that are outside TFLite.
void AdviseBySite(const Facts& facts, const AccountTrend& main, Finding& finding) {
  const GrowingSite* site = SiteOf(main);
  if (site == nullptr || finding.kind == &kPerInterpreter || finding.kind == &kBacklog) return;
  if (IsFromJavaScript(facts, site->frames)) {
    finding.evidence += " They are the buffers of JavaScript objects.";
    finding.advice =
        "A heap snapshot (node --heapsnapshot-signal=SIGUSR2) shows what keeps the objects alive.";
    return;
  }
  const std::string library = LibraryOf(facts, site->frames);
  if (!library.empty()) {
    finding.evidence += " The library " + library + " allocated them.";
    // Blocks that the exit freed had an owner, which is most often the library's caller.
    finding.advice = finding.was_freed
                         ? "Look at what the program keeps from its calls into " + library +
                               ", such as results or streams, and drop or close them sooner."
                         : "Free or close what the call into " + library +
                               " returns or opens, such as a stream. If there is nothing, the "
                               "library itself keeps the blocks.";
  }
  // A server with a thread for each request has one block a thread from any line of its own.
  const bool is_native = !library.empty() || !facts.IsPython();
  if (!site->is_once_per_thread || !is_native || main.trend.blocks < 1 || finding.was_freed) return;
  finding.bytes_per_thread = Rounded(main.trend.bytes / main.trend.blocks);
  finding.evidence += " Each of the " + FormatCountOf(Rounded(main.trend.blocks), "block") +
                      " came from a new thread: " + FormatBytes(*finding.bytes_per_thread) +
                      " per thread.";
  finding.advice =
      "Reuse threads, as a pool does, so that what is kept for each thread is made only once. If "
      "it "
      "still grows, each call loses the block.";
}

void SetOwnerAndAdvice(const Facts& facts, const AccountTrend& main, Finding& finding) {
  const size_t owner = main.account->owner;
  const FindingKind& kind = *finding.kind;
  if (IsLostByAnExtension(facts, main)) {
    finding.owner = owner;
    finding.evidence +=
        " They are pools of Python objects that even the exit did not free, so a C extension "
        "probably loses them, which may be the runtime's wrapper.";
    finding.advice = "Leave calls out of the loop until sys.getallocatedblocks() stays level.";
    if (facts.runtime_path.substr(0, facts.runtime_path.rfind('/')).ends_with("/tflite_runtime")) {
      finding.advice +=
          " tflite-runtime 2.14 loses objects in each get_signature_list(); ai-edge-litert does "
          "not.";
    }
    return;
  }
  if (IsForTheCaller(main) && LibraryOf(facts, finding.site).empty()) {
    finding.evidence += " The runtime's library allocated them for its caller, outside any invoke.";
  }
  finding.owner = KeeperOf(main);
  finding.is_outside_tflite = IsOutsideTflite(facts.owners[*finding.owner]);
  if (&kind == &kBacklog) {
    finding.evidence += " They were then freed: a backlog, which grew for as long as input came.";
  } else if (StateAtExitOf(main) == StateAtExit::kFreed) {
    finding.was_freed = true;
    finding.evidence +=
        " They were freed at the end, so they were not lost: a backlog, or kept results.";
  }
  if (ThreadsOf(main) != 0) {
    finding.advice = "End each thread, and join or detach it.";
  } else {
    finding.advice = finding.is_outside_tflite ? AdviceOutsideTflite(facts, kind)
                                               : AdviceInsideTflite(facts.owners[owner], main);
    if (finding.is_outside_tflite) AdviseBySite(facts, main, finding);
  }
}

constexpr const char* kOfAContainer = " The site is that of a container which grows with them.";

// No stack tells whose objects fill a pool. But a list that grows with them probably holds them.
void ExplainPools(const Facts& facts, const Parts& parts, Finding& finding) {
  finding.evidence += " They are the pools of Python's small objects, which have no stack.";
  finding.command = CommandForSmallObjects(facts);
  finding.site.clear();
  const auto holder = std::find_if(parts.begin(), parts.end(), [](const AccountTrend& part) {
    return part.site != nullptr && IsContainer(part);
  });
  if (holder == parts.end()) return;
  finding.site = holder->site->frames;
  finding.evidence += kOfAContainer;
}

Finding FindingOf(const Facts& facts, const RunTrends& trends, const Parts& parts, bool is_alone) {
  const AccountTrend& main = parts[0];
  Finding finding = Describe(KindOf(main), parts);
  for (const AccountTrend& doubt : trends.doubts) {
    if (is_alone && doubt.account != nullptr && doubt.account->owner == main.account->owner &&
        doubt.axis == main.axis && doubt.trend.bytes > main.trend.bytes) {
      finding.evidence += " Another " + FormatBytes(Rounded(doubt.trend.bytes)) +
                          " came in steps that are too few to judge, and is not in the rate.";
    }
  }
  finding.is_container = IsContainer(main) && !finding.site.empty();
  if (IsOfPythonsPools(facts, main)) {
    ExplainPools(facts, parts, finding);
  } else if (is_alone && IsContainer(main) && KeeperOf(main) == kApplicationOwner &&
             main.trend.bytes < kPythonPoolBytes / 4 &&
             std::ranges::any_of(facts.sites, &Site::IsPythonsPools)) {
    finding.evidence +=
        " That is only the container, and leaves out any small objects that it holds.";
    finding.command = CommandForSmallObjects(facts);
  }
  if (finding.kind == &kPerInterpreter && EqualsAModelsSize(facts, main))
    finding.evidence += " That is the model's size for each load.";
  SetOwnerAndAdvice(facts, main, finding);
  if (finding.kind->is_leak) SetRates(facts, parts, finding);
  // Unlike most mappings, a pool is filled before the next is made.
  if (IsOfPythonsPools(facts, main))
    finding.heap_bytes_a_second += std::exchange(finding.mapped_bytes_a_second, 0);
  return finding;
}

// Native stacks that begin alike, and end in the main thread and in another, are one line too.
bool AreOneLine(const Facts& facts, const GrowingSite& a, const GrowingSite& b) {
  constexpr ptrdiff_t kLeastCommonFrames = 2;
  if (a.frames.empty() || b.frames.empty()) return false;
  const std::span<const uint64_t> first = KeyOfSite(facts, a.frames);
  const std::span<const uint64_t> second = KeyOfSite(facts, b.frames);
  return std::ranges::equal(first, second) ||
         (first.back() != second.back() &&
          std::ranges::mismatch(first, second).in1 - first.begin() >= kLeastCommonFrames);
}

// Each site is a leak of its own. One that is too small for that joins the owner's fastest.
std::vector<Parts> LeaksOfOwner(const Facts& facts, const Parts& parts) {
  double rate = 0;
  for (const AccountTrend& part : parts) rate += part.trend.rate;
  std::vector<Parts> leaks;
  std::optional<size_t> without_site;
  for (const AccountTrend& part : parts) {
    const bool is_minor =
        !leaks.empty() &&
        (part.trend.bytes < kLeastBytesInAnOp ||
         (IsContainer(part) && leaks.size() == 1 && IsOfPythonsPools(facts, parts[0])) ||
         (part.trend.rate < kLeastSiteShare * rate &&
          (part.trend.bytes < kLeastSiteBytes || IsContainer(part) || ThreadsOf(parts[0]) != 0)));
    const bool has_site = part.site != nullptr || IsOfPythonsPools(facts, part);
    const auto same_line = std::ranges::find_if(leaks, [&](const Parts& leak) {
      return part.site != nullptr && leak[0].site != nullptr &&
             AreOneLine(facts, *part.site, *leak[0].site);
    });
    if (same_line != leaks.end()) {
      same_line->push_back(part);
    } else if (is_minor) {
      // Beside other leaks, a container may be any one's, so it must not name the pools' line.
      leaks[0].push_back(part);
      if (leaks.size() > 1) leaks[0].back().site = nullptr;
    } else if (!has_site && without_site) {
      leaks[*without_site].push_back(part);
    } else {
      if (!has_site) without_site = leaks.size();
      leaks.push_back({part});
    }
  }
  return leaks;
}

double RiseOf(const TimeSeries& series, const Trend& over) {
  return series.windows.empty() ? 0 : series.At(over.to).low - series.At(over.from).low;
}

std::string AndThreads(double threads) {
  return threads >= 1 ? ", with " + FormatCountOf(Rounded(threads), "thread") : "";
}

// The number of threads that began while the axis was read.
double NewThreadsOn(const AxisSeries& axis) {
  double threads = 0;
  for (const AccountSeries& account : axis.accounts) {
    if (account.kind == AccountKind::kThreadStacks && account.stack_bytes > 0)
      threads += (account.series.latest - account.series.windows[0].low) / account.stack_bytes;
  }
  return threads;
}

Finding FindingOfInterpreters(const Facts& facts, const AccountTrend& count) {
  const double alive = count.series->latest;
  const double idle = IdleInterpretersOf(facts, alive);
  const TimeSeries& total = (*count.axis)[Series::kTotal];
  const double bytes_each = std::max(0.0, RiseOf(total, count.trend) / count.trend.bytes);
  AccountTrend one{count.axis, nullptr, &total, count.trend};
  one.trend.rate *= bytes_each;
  one.trend.blocks = 0;
  one.trend.from_bytes = total.windows.empty() ? 0 : total.At(count.trend.from).low;
  Finding finding{.kind = &kNotDestroyed,
                  .bytes = bytes_each,
                  .owner = kApplicationOwner,
                  .is_outside_tflite = true,
                  .evidence = "Interpreters keep piling up: " + FormatCount(Rounded(alive)) +
                              " were alive" + AndThreads(NewThreadsOn(*count.axis)) + ", and " +
                              FormatCount(Rounded(idle)) +
                              " of them idle, with no invoke since the last was built.",
                  .advice = "Destroy or close each interpreter when it is done with, or reuse one.",
                  .fit = FitOf(one),
                  .idle_interpreters = Rounded(idle)};
  SetRates(facts, {&one, 1}, finding);
  return finding;
}

// Whether delegates that are never deleted would explain the growth.
bool IsOfDelegates(const Facts& facts, const AccountTrend& one) {
  const OwnerKind kind = facts.owners[one.account->owner].kind;
  return &KindOf(one) == &kPerInterpreter &&
         (kind == OwnerKind::kRuntime || kind == OwnerKind::kDelegate || ThreadsOf(one) != 0);
}

std::optional<Finding> FindingOfDelegates(const Facts& facts, const AccountTrend& count,
                                          Parts parts) {
  std::erase_if(parts, [](const AccountTrend& part) { return ThreadsOf(part) != 0; });
  if (parts.empty()) return std::nullopt;
  Finding finding = Describe(kPerInterpreter, parts);
  finding.owner = kApplicationOwner;
  finding.is_outside_tflite = true;
  finding.evidence = "The interpreters are destroyed, but not their delegates: " +
                     FormatCount(Rounded(count.series->latest)) + " had piled up by the last load" +
                     AndThreads(NewThreadsOn(*count.axis)) + ".";
  finding.advice = "Delete each delegate after its interpreter, or use one for all.";
  SetRates(facts, parts, finding);
  return finding;
}

}  // namespace

std::string SpanText(AxisKind axis, double span) {
  if (axis == AxisKind::kIdleTime) return FormatSeconds(span);
  return FormatCountOf(Rounded(span), axis == AxisKind::kInvokes ? "invoke" : "load");
}

size_t KeeperOf(const AccountTrend& one) {
  return IsForTheCaller(one) ? kApplicationOwner : one.account->owner;
}

void AddLeakOfFootprint(Finding leak, std::vector<Finding>& findings) {
  const auto is_leak = [](const Finding& finding) { return finding.kind->is_leak; };
  const auto other = std::ranges::find_if(findings, is_leak);
  if (!leak.command.empty() && std::ranges::count_if(findings, is_leak) == 1 &&
      other->kind == leak.kind && other->is_container && other->bytes < leak.bytes) {
    leak.bytes += other->bytes;
    leak.site = other->site;
    leak.evidence += kOfAContainer;
    findings.erase(other);
  }
  findings.push_back(std::move(leak));
}

void SetGrowthOfSites(const RunTrends& trends, std::vector<Site>& sites) {
  // An account can be in doubt on several axes, of which the invokes come first.
  std::set<AccountId> done;
  for (const Parts* wholes : {&trends.found, &trends.doubts}) {
    for (const AccountTrend& whole : *wholes) {
      if (whole.account == nullptr || !done.insert(whole.account->account).second) continue;
      for (const AccountTrend& part : SplitBySite(whole)) {
        if (part.site == nullptr || !part.site->index) continue;
        Site& site = sites[*part.site->index];
        const Trend& trend = part.trend;
        site.grown_bytes += std::max(trend.bytes, trend.bytes_in_all);
        if (part.axis->kind == AxisKind::kInvokes && trend.to > trend.from)
          site.bytes_per_invoke +=
              trend.rate > 0 ? trend.rate : trend.bytes / (trend.to - trend.from);
      }
    }
  }
}

std::vector<Finding> FindingsOf(const Facts& facts, const RunTrends& trends) {
  Parts found;
  for (const AccountTrend& whole : trends.found) {
    const bool is_of_delegates = trends.delegates && IsOfDelegates(facts, whole);
    for (const AccountTrend& part : is_of_delegates ? Parts{whole} : SplitBySite(whole))
      found.push_back(part);
  }
  std::stable_sort(found.begin(), found.end(), [](const AccountTrend& a, const AccountTrend& b) {
    return a.trend.rate > b.trend.rate;
  });
  Parts of_delegates;
  std::map<std::pair<size_t, std::string_view>, Parts> by_owner;
  for (const AccountTrend& one : found) {
    // A pool's threads are a part of it.
    if (trends.is_pool_filling && ThreadsOf(one) != 0) continue;
    (trends.delegates && IsOfDelegates(facts, one) ? of_delegates
                                                   : by_owner[{KeeperOf(one), KindOf(one).key}])
        .push_back(one);
  }
  std::vector<Finding> findings;
  if (trends.interpreters && !trends.is_pool_filling)
    findings.push_back(FindingOfInterpreters(facts, *trends.interpreters));
  if (trends.delegates) {
    if (auto finding = FindingOfDelegates(facts, *trends.delegates, of_delegates))
      findings.push_back(std::move(*finding));
  }
  for (const auto& [key, parts] : by_owner) {
    const std::vector<Parts> leaks = LeaksOfOwner(facts, parts);
    for (const Parts& leak : leaks)
      findings.push_back(FindingOf(facts, trends, leak, leaks.size() == 1));
  }
  const auto order_of = [](const Finding& finding) {
    return std::pair(std::find(kKinds.begin(), kKinds.end(), finding.kind), -finding.bytes);
  };
  std::stable_sort(findings.begin(), findings.end(),
                   [&](const Finding& a, const Finding& b) { return order_of(a) < order_of(b); });
  return findings;
}

}  // namespace tfmon::report::leaks
