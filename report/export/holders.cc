// Splits each owner's memory by allocator, call site and tensor.
#include "report/export/holders.h"

#include <map>
#include <tuple>

#include "report/model/sites.h"

namespace tfmon::report {
namespace {

void Subtract(Figures& whole, const Figures& part) {
  whole.allocations -= part.allocations;
  whole.frees -= part.frees;
  whole.allocated_bytes -= part.allocated_bytes;
  whole.live_bytes -= part.live_bytes;
  whole.bytes_at_peak -= part.bytes_at_peak;
}

struct Share {
  const LayerInfo* layer;
  Detail detail;
  int64_t bytes;
};
using Place = std::tuple<int, int, int, Phase>;  // An owner's model, subgraph, node and phase.

std::map<Place, std::vector<Share>> SharesOf(const Report& report) {
  std::map<std::pair<int, int>, int> first_nodes;
  for (const Owner& owner : report.owners) {
    if (!owner.replaced_nodes.empty())
      first_nodes.try_emplace({owner.model, owner.subgraph}, owner.node);
  }
  std::map<Place, std::vector<Share>> shares;
  for (const LayerInfo& layer : report.layers) {
    if (!layer.IsInsideDelegate()) continue;
    const auto add = [&](int node, Phase phase, Detail detail, std::optional<int64_t> bytes) {
      if (bytes > 0)
        shares[{layer.model, layer.subgraph, node, phase}].push_back({&layer, detail, *bytes});
    };
    add(layer.delegate_node, Phase::kInit, Detail::kPackedWeights, layer.packed_bytes);
    // The delegate's own prepare makes the copies of weights, and is charged to its first node.
    add(first_nodes[{layer.model, layer.subgraph}], Phase::kInit, Detail::kWeightCopies,
        layer.copy_bytes);
    add(layer.delegate_node, Phase::kPrepare, Detail::kIndirection, layer.indirection_bytes);
  }
  return shares;
}

}  // namespace

std::vector<Holder> HoldersOf(const Report& report, bool has_samples) {
  std::vector<Holder> holders;
  for (size_t owner = 0; owner < report.owners.size(); ++owner) {
    for (const Allocator allocator : kAllocators) {
      holders.push_back(
          {.owner = owner, .allocator = allocator, .figures = report.owners[owner][allocator]});
    }
  }
  const auto split_off = [&](const Holder& part) {
    const size_t rest = (part.owner * kAllocatorCount) + static_cast<size_t>(part.allocator);
    Subtract(holders[rest].figures, part.figures);
    holders.push_back(part);
  };
  for (const CallSite& site : has_samples ? StacksToDraw(report) : report.call_sites) {
    // A delegate's layers say more than a sample of its blocks.
    if (!report.stack_min_bytes && report.owners[site.owner].kind == OwnerKind::kDelegate &&
        GrownBytesOf(report, site) == 0)
      continue;
    split_off({site.owner, Allocator::kHeap, &site, nullptr, site.figures});
  }
  for (const DynamicTensor& tensor : report.tensors) {
    split_off({tensor.owner, Allocator::kDynamic, nullptr, &tensor, tensor.figures});
  }
  std::erase_if(holders, [](const Holder& holder) {
    const Figures& figures = holder.figures;
    return figures.allocations == 0 && figures.live_bytes == 0 && figures.bytes_at_peak == 0;
  });
  return holders;
}

void SplitOffLayers(const Report& report, std::vector<Holder>& holders) {
  std::map<Place, std::vector<Share>> shares = SharesOf(report);
  std::vector<Holder> split;
  for (Holder& whole : holders) {
    const Owner& owner = report.owners[whole.owner];
    if (owner.kind != OwnerKind::kDelegate || whole.allocator != Allocator::kHeap ||
        whole.site != nullptr)
      continue;
    const std::vector<Share>& own = shares[{owner.model, owner.subgraph, owner.node, owner.phase}];
    int64_t sum = 0;
    for (const Share& share : own) sum += share.bytes;
    const Figures before = whole.figures;
    // At a peak in the middle of an init, only some layers had been packed.
    const bool was_whole = whole.owner != report.owner_at_peak || owner.phase != Phase::kInit ||
                           before.bytes_at_peak == before.live_bytes;
    for (const auto& [layer, detail, bytes] : own) {
      const Figures part{.allocated_bytes = before.allocated_bytes >= sum ? bytes : 0,
                         .live_bytes = before.live_bytes >= sum ? bytes : 0,
                         .bytes_at_peak = was_whole && before.bytes_at_peak >= sum ? bytes : 0};
      if (part.allocated_bytes == 0) continue;
      Subtract(whole.figures, part);
      split.push_back({.owner = whole.owner, .figures = part, .layer = layer, .detail = detail});
    }
  }
  holders.insert(holders.end(), split.begin(), split.end());
}

}  // namespace tfmon::report
