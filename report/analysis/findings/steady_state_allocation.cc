// What allocates in nearly every invoke after the first, where that matters and can be changed.
#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <set>
#include <string_view>
#include <tuple>

#include "report/analysis/findings/findings.h"
#include "report/model/report.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

constexpr int64_t kLeastInvokes = 2;
// The invoke after a resize warms up again, and a capture does not say which those were.
constexpr int64_t kLeastInvokesWithResizes = 10;

// The runtime's own kernels take a few blocks for scratch, which costs little, and no user can
// help.
constexpr int64_t kManyAllocations = 32;
constexpr int64_t kLeastTensorBytes = 64'000;
constexpr int64_t kLeastBytesInAnOwnOp = 1000;

using Node = std::tuple<int, int, int, std::string_view>;
using CallsByPhase = std::array<int64_t, kPhaseCount>;

int64_t PerInvoke(int64_t sum, int64_t invokes) { return (sum + invokes / 2) / invokes; }

Node NodeOf(const Owner& op) { return {op.model, op.subgraph, op.node, op.name}; }

std::set<int> ResizedModels(const Report& report) {
  std::set<int> models;
  for (const Resizes& resizes : report.resizes) {
    const Owner& subgraph = report.owners[resizes.owner];
    // The body of a loop grows with no resize, from one turn to the next.
    const bool is_loop =
        static_cast<uint64_t>(subgraph.calls) > report.CyclesOf(subgraph.model).invokes;
    if (!resizes.kept.empty() || (resizes.grew_after_invokes > 0 && !is_loop)) {
      models.insert(subgraph.model);
    }
  }
  return models;
}

// The number of the model's steady invokes that ran the node. Signatures take turns, and one
// interpreter may delegate a node that another runs itself.
int64_t SteadyInvokesOf(const CallsByPhase& calls, const Cycles& cycles, int64_t busy_invokes) {
  const auto steady_invokes = static_cast<int64_t>(cycles.steady_invokes);
  const int64_t invoked = calls[static_cast<size_t>(Phase::kInvoke)];
  // A branch can be prepared in an invoke that does not take it.
  if (invoked < busy_invokes) return steady_invokes;
  auto first_invokes = static_cast<int64_t>(cycles.invokes - cycles.steady_invokes);
  // The node's init, if that was seen, counts the interpreters that had it.
  if (const int64_t inits = calls[static_cast<size_t>(Phase::kInit)]; inits > 0) {
    first_invokes = std::min(first_invokes, inits);
  }
  return std::min(steady_invokes, std::max(invoked - first_invokes, busy_invokes));
}

bool IsFlex(const Owner& op) {
  return op.name == "TfLiteFlexDelegate" || op.name.starts_with("Flex");
}

// A sentence that names the ops within a Flex delegate's node, or nothing. A finding's text is not
// escaped, so a name that could not be one of TensorFlow's is left out.
std::string FlexOpsIn(const Report& report, const Owner& delegate) {
  constexpr size_t kMostNames = 8;
  const auto is_plain = [](unsigned char letter) {
    return letter < 128 && std::isalnum(letter) != 0;
  };
  const std::set nodes(delegate.replaced_nodes.begin(), delegate.replaced_nodes.end());
  std::vector<std::string> names;
  for (const Owner& op : report.owners) {
    if (op.model == delegate.model && op.subgraph == delegate.subgraph && nodes.contains(op.node) &&
        op.name.starts_with("Flex") && std::ranges::all_of(op.name, is_plain) &&
        std::ranges::count(names, op.name) == 0 && names.size() <= kMostNames) {
      names.push_back(op.name);
    }
  }
  if (names.size() > kMostNames) names.back() = "and more";
  return names.empty() ? "" : " It runs " + Join(names, ", ") + '.';
}

// Empty if it is not worth a finding. The figures are per invoke.
std::string AdviceFor(const Owner& op, int64_t allocations, int64_t bytes, int64_t tensor_bytes) {
  if (IsFlex(op)) {
    return "Flex ops run TensorFlow's kernels, which allocate their outputs on every run. For "
           "real-time use, replace them with builtin ops.";
  }
  const bool is_many = allocations >= kManyAllocations;
  if (op.kind == OwnerKind::kDelegate)
    return is_many
               ? "For real-time use, give the model static shapes, or try it without this delegate."
               : "";
  if (op.is_builtin && (is_many || tensor_bytes >= kLeastTensorBytes))
    return "For real-time use, give the model static shapes, or replace the op.";
  if (!op.is_builtin && (is_many || bytes >= kLeastBytesInAnOwnOp))
    return "For real-time use, have the op allocate when it is prepared, or replace it.";
  return "";
}

// All that a model allocates from one invoke to the next, if nearly each one follows a resize.
std::optional<Finding> FindResizing(const Report& report, int index) {
  const ModelInfo& model = report.models[index];
  const auto invokes = static_cast<int64_t>(model.cycles.steady_invokes);
  if (model.resized_invokes < std::max(kLeastInvokesWithResizes, invokes / 2) || invokes <= 0)
    return std::nullopt;
  int64_t allocations = model.resize_allocations;
  int64_t bytes = model.resize_bytes;
  std::optional<size_t> subgraph;
  for (size_t place = 0; place < report.owners.size(); ++place) {
    const Owner& owner = report.owners[place];
    if (owner.model != index) continue;
    allocations += owner.steady_allocations;
    bytes += owner.steady_bytes;
    if (owner.kind == OwnerKind::kSubgraph && owner.calls != 0 && !subgraph) subgraph = place;
  }
  if (!subgraph || allocations < invokes) return std::nullopt;
  return Finding{
      .bytes = static_cast<double>(bytes) / static_cast<double>(invokes),
      .owner = subgraph,
      .evidence = FormatCountOf(PerInvoke(allocations, invokes), "allocation") +
                  " per invoke, because the program resizes the input before " +
                  (model.resized_invokes >= invokes - invokes / 10 ? "nearly every invoke"
                                                                   : "most invokes") +
                  ", and each resize prepares the ops again.",
      .advice =
          "Resize only when the shape changes. Pad the input to one size, or keep an interpreter "
          "for each."};
}

}  // namespace

std::vector<Finding> FindSteadyAllocation(const Report& report) {
  // The advice depends on whose op it is, which formats 1 and 2 do not say.
  if (report.format_version < 3) return {};
  std::map<Node, CallsByPhase> calls;
  for (const Owner& owner : report.owners) {
    if (owner.allocating_invokes != 0) calls[NodeOf(owner)] = {};
  }
  for (const Owner& owner : report.owners) {
    if (const auto node = calls.find(NodeOf(owner)); node != calls.end()) {
      node->second[static_cast<size_t>(owner.phase)] = owner.calls;
    }
  }
  const std::set<int> resized = ResizedModels(report);
  std::vector<Finding> found;
  std::set<int> always_resized;
  for (int model = 0; model < std::ssize(report.models); ++model) {
    if (auto finding = FindResizing(report, model)) {
      found.push_back(std::move(*finding));
      always_resized.insert(model);
    }
  }
  for (size_t index = 0; index < report.owners.size(); ++index) {
    const Owner& op = report.owners[index];
    const int64_t busy_invokes = op.allocating_invokes;
    if (busy_invokes == 0 || !op.IsOp() || op.model < 0 || always_resized.contains(op.model))
      continue;
    const Cycles& cycles = report.models[op.model].cycles;
    const int64_t invokes = SteadyInvokesOf(calls[NodeOf(op)], cycles, busy_invokes);
    if (invokes < (resized.contains(op.model) ? kLeastInvokesWithResizes : kLeastInvokes)) continue;
    // Invokes that overlap, which takes several threads, can be counted as one.
    const bool may_overlap = cycles.interpreters_created > 1 && report.peak_uncertainty_bytes > 0;
    const int64_t most_busy_invokes =
        may_overlap ? std::min(op.steady_allocations, 2 * busy_invokes) : busy_invokes;
    if (most_busy_invokes < invokes - invokes / 10) continue;
    const auto per_invoke = [&](int64_t sum) { return PerInvoke(sum, invokes); };
    const std::string advice =
        AdviceFor(op, per_invoke(op.steady_allocations), per_invoke(op.steady_bytes),
                  per_invoke(std::min(op.steady_bytes, op.tensors.allocated_bytes)));
    if (advice.empty()) continue;
    found.push_back({.bytes = static_cast<double>(op.steady_bytes) / static_cast<double>(invokes),
                     .owner = index,
                     .evidence = FormatCountOf(per_invoke(op.steady_allocations), "allocation") +
                                 " per invoke, averaged over " + FormatCountOf(invokes, "invoke") +
                                 " after the first." + (IsFlex(op) ? FlexOpsIn(report, op) : ""),
                     .advice = advice});
  }
  return found;
}

}  // namespace tfmon::report
