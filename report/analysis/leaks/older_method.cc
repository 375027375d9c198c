#include "report/analysis/leaks/older_method.h"

#include <set>

#include "buffer/ledger/ledger.h"
#include "report/analysis/leaks/kinds.h"
#include "report/model/names.h"
#include "report/strings/units.h"

namespace tfmon::report::leaks {
namespace {

constexpr uint64_t kLeastRecordHighs = 8;
// Noise sets records too, ever more rarely. Rises that are far apart must be many.
constexpr uint64_t kLeastSparseRises = 16;
constexpr uint64_t kLeastCyclesForRate = 4;

struct Rise {
  int64_t bytes_per_cycle = 0;
  int64_t bytes = 0;  // Over `cycles`, which leave out the warm-up.
  int64_t blocks = 0;
  int64_t cycles = 0;
};

Rise Between(const TrendPoint& from, const TrendPoint& to) {
  Rise growth{.bytes = to.bytes - from.bytes,
              .blocks = to.blocks - from.blocks,
              .cycles = static_cast<int64_t>(to.cycle - from.cycle)};
  if (growth.cycles > 0)
    growth.bytes_per_cycle = (growth.bytes + growth.cycles / 2) / growth.cycles;
  return growth;
}

// Empty unless the bytes rose again and again, at a pace that held, up to the last cycle.
std::optional<Rise> SteadyRise(const Trend& trend, uint64_t cycles_ended) {
  const uint64_t pace = trend.CyclesPerRise();
  if (trend.rises < (pace > 1 ? kLeastSparseRises : kLeastRecordHighs)) return std::nullopt;
  if (cycles_ended - 1 - trend.best.cycle > 2 * pace) return std::nullopt;
  Rise growth = Between(trend.older, trend.best);
  if (trend.best.cycle - trend.newer.cycle >= kLeastCyclesForRate * pace) {
    const Rise earlier = Between(trend.older, trend.newer);
    const Rise later = Between(trend.newer, trend.best);
    if (later.bytes_per_cycle < earlier.bytes_per_cycle / 4) return std::nullopt;
    // A one-time cost in one half is not part of the rate.
    if (later.bytes_per_cycle / 2 > earlier.bytes_per_cycle) growth = earlier;
    if (earlier.bytes_per_cycle / 2 > later.bytes_per_cycle) growth = later;
  }
  if (growth.bytes_per_cycle < 1) return std::nullopt;
  return growth;
}

// Programs keep a timing or a label for each inference, and that is not worth an alarm.
constexpr int64_t kLeastApplicationBytesPerCycle = 64;
constexpr int64_t kLeastApplicationBytes = 64'000;
constexpr const char* kAdviceOutsideTflite = "Look at what the program keeps from each inference.";
constexpr const char* kAdviceInsideTflite =
    "Record it again with this release, which tells whose leak it is, and where.";

bool CanLeak(AccountKind kind) {
  return kind == AccountKind::kHeap || kind == AccountKind::kAnonymousMapping ||
         kind == AccountKind::kFileMapping;
}

// Buffers that are sized to the input grow with it, and so do the model's arenas.
std::set<int> ModelsWithGrowingInput(const Report& report) {
  std::set<int> models;
  for (const AccountTrend& account : report.trends) {
    if (AllocatorOf(account.kind) == Allocator::kArena &&
        SteadyRise(account.per_invoke, report.CyclesOf(account.model).invokes)) {
      models.insert(account.model);
    }
  }
  return models;
}

std::string EvidenceOf(const Rise& growth, const AccountTrend& account, Cycle cycle) {
  std::string text = account.kind == AccountKind::kHeap ? "Live" : "Mapped";
  text += " bytes rose by " + FormatBytes(growth.bytes);
  text += growth.blocks > 0 ? " in " + FormatCountOf(growth.blocks, "block")
                            : " in blocks that keep growing";
  return text + " over " + FormatCountOf(growth.cycles, NameOf(cycle)) +
         " after warm-up, and were still rising. This is by the older method, which can take a "
         "batch or a thread's counts for a leak.";
}

}  // namespace

std::vector<Finding> FindByOlderMethod(const Report& report) {
  const std::set<int> growing_inputs = ModelsWithGrowingInput(report);
  std::vector<Finding> found;
  for (const AccountTrend& account : report.trends) {
    if (!CanLeak(account.kind)) continue;
    const Owner& owner = report.owners[account.owner];
    const Cycles& cycles = report.CyclesOf(account.model);
    auto per_invoke = SteadyRise(account.per_invoke, cycles.invokes);
    const auto per_interpreter = SteadyRise(account.per_interpreter, cycles.interpreters_ended);
    const bool is_in_invokes = account.allocates_in_invokes || IsOutsideTflite(owner);
    // With an interpreter for every few invokes, growth that an end undoes is a pool filling up.
    const bool has_many_interpreters =
        cycles.interpreters_created > 2 && cycles.interpreters_created > cycles.invokes / 4;
    if (has_many_interpreters || (per_interpreter && !is_in_invokes)) per_invoke.reset();
    if (per_invoke && per_invoke->blocks <= 0 && !IsOutsideTflite(owner) &&
        (!is_in_invokes || growing_inputs.contains(account.model))) {
      per_invoke.reset();
    }
    const FindingKind& kind = per_invoke ? kPerInvoke : kPerInterpreter;
    const std::optional<Rise>& growth = per_invoke ? per_invoke : per_interpreter;
    if (!growth ||
        (IsOutsideTflite(owner) && (growth->bytes_per_cycle < kLeastApplicationBytesPerCycle ||
                                    growth->bytes < kLeastApplicationBytes))) {
      continue;
    }
    found.push_back(
        {.kind = &kind,
         .bytes = static_cast<double>(growth->bytes) / static_cast<double>(growth->cycles),
         .owner = account.owner,
         .is_outside_tflite = IsOutsideTflite(owner),
         .evidence = EvidenceOf(*growth, account, kind.cycle),
         .advice = IsOutsideTflite(owner) ? kAdviceOutsideTflite : kAdviceInsideTflite});
  }
  return found;
}

}  // namespace tfmon::report::leaks
