// Reads the layers, the plans and the named buffers.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <tuple>

#include "report/read/parts.h"

namespace tfmon::report {
namespace {

constexpr int kListingCopyAttempts = 20;
// Of TfLiteType.
constexpr uint32_t kFloat32 = 1;
constexpr uint32_t kFloat16 = 10;
// Sums of figures below this cannot overflow.
constexpr int64_t kLargestFigure = int64_t{1} << 39;

std::optional<int64_t> IfKnown(int64_t bytes) {
  return bytes >= 0 && bytes < kLargestFigure ? std::optional(bytes) : std::nullopt;
}

class ListingReader {
 public:
  ListingReader(Snapshot& snapshot, Facts& facts) : snapshot_(snapshot), facts_(facts) {}

  void Read(uint64_t index) {
    const Listing listing = ListingAt(index);
    // A running writer may have added the owner since, and a newer one the kind.
    if (listing.owner >= facts_.owners.size() ||
        static_cast<size_t>(listing.kind) >= kListingKindCount ||
        !listed_.emplace(listing.owner, listing.kind).second) {
      return;
    }
    Edition edition{};
    if (listing.kind == ListingKind::kLayers) {
      for (const Layer& layer : Items<Table::kLayers>(index, edition))
        AddLayer(facts_.owners[listing.owner], layer);
    } else if (const auto tensors = Items<Table::kPlaced>(index, edition); !tensors.empty()) {
      AddPlan(listing, edition, tensors);
    }
  }

  Unread unread() const { return unread_; }

 private:
  Listing ListingAt(uint64_t index) const {
    return snapshot_.source()[Table::kListings].Read<Listing>(index);
  }

  template <Table kTable>
  std::vector<ItemOf<kTable>> Items(uint64_t index, Edition& edition) {
    for (int attempt = 0; attempt < kListingCopyAttempts; ++attempt) {
      const Listing listing = ListingAt(index);
      edition = listing.Current();
      const uint64_t available = snapshot_.Available(kTable);
      // Listings do not share items, which bounds the work on a damaged file.
      uint64_t& read = read_items_[kTable];
      if (uint64_t{edition.first} + edition.count > available || read + edition.count > available) {
        // A running writer can have grown the table past what is mapped here.
        snapshot_.is_damaged = snapshot_.is_damaged || facts_.ended != Ending::kRunning;
        return {};
      }
      std::vector<ItemOf<kTable>> items(edition.count);
      for (size_t item = 0; item < items.size(); ++item)
        items[item] =
            snapshot_.source()[kTable].template Read<ItemOf<kTable>>(edition.first + item);
      KeepOrder();
      if (ListingAt(index).sequence != listing.sequence) continue;
      read += edition.count;
      return items;
    }
    return {};
  }

  void AddLayer(const Owner& subgraph, const Layer& stored) {
    facts_.layers.push_back({.model = subgraph.model,
                             .subgraph = subgraph.subgraph,
                             .node = stored.node,
                             .name = snapshot_.Copy(stored.name),
                             .nodes = stored.nodes != 0 ? snapshot_.CopyItems<int>(stored.nodes)
                                                        : std::vector{stored.node},
                             .output = snapshot_.Copy(stored.output),
                             .delegate_node = stored.delegate_node,
                             .weights_bytes = IfKnown(stored.weights_bytes).value_or(0),
                             .packed_bytes = IfKnown(stored.packed_bytes),
                             .copy_bytes = IfKnown(stored.copy_bytes),
                             .indirection_bytes = IfKnown(stored.indirection_bytes),
                             .operator_bytes = IfKnown(stored.operator_bytes),
                             .kernel_bytes = IfKnown(stored.kernel_bytes).value_or(0),
                             .is_kernel_float32 = stored.kernel_type == kFloat32,
                             .is_kernel_float16 = stored.kernel_type == kFloat16,
                             .is_kernel_sparse = stored.is_kernel_sparse != 0,
                             .is_kernel_unpacked = stored.is_kernel_unpacked != 0});
    unread_ = std::max(unread_, stored.unread);
  }

  void AddPlan(const Listing& listing, const Edition& edition,
               std::span<const PlacedTensor> stored) {
    PlanInfo plan{.owner = listing.owner,
                  .kind = listing.kind,
                  .bytes = IfKnown(edition.block_bytes).value_or(0),
                  .is_preserved = edition.is_preserved != 0,
                  .steps = snapshot_.CopyItems<int>(edition.steps)};
    plan.alive_bytes.resize(plan.steps.size() + 1);
    for (const PlacedTensor& tensor : stored) {
      if (tensor.first_step < 0 || tensor.first_step > tensor.last_step ||
          tensor.last_step >= std::ssize(plan.steps) || !IfKnown(tensor.bytes)) {
        // The writer had no room for the steps, and has noted that.
        snapshot_.is_damaged = snapshot_.is_damaged || edition.steps != 0;
        return;
      }
      plan.tensors.push_back({snapshot_.Copy(tensor.name), tensor.node, tensor.is_scratch != 0,
                              tensor.first_step, tensor.last_step, IfKnown(tensor.offset),
                              tensor.bytes});
      plan.alive_bytes[tensor.first_step] += tensor.bytes;
      plan.alive_bytes[tensor.last_step + 1] -= tensor.bytes;
    }
    plan.alive_bytes.pop_back();
    std::partial_sum(plan.alive_bytes.begin(), plan.alive_bytes.end(), plan.alive_bytes.begin());
    plan.fullest_step = std::max_element(plan.alive_bytes.begin(), plan.alive_bytes.end()) -
                        plan.alive_bytes.begin();
    std::stable_sort(plan.tensors.begin(), plan.tensors.end(),
                     [](const PlanTensor& a, const PlanTensor& b) { return a.bytes > b.bytes; });
    facts_.plans.push_back(std::move(plan));
  }

  Snapshot& snapshot_;
  Facts& facts_;
  std::set<std::pair<OwnerId, ListingKind>> listed_;
  std::map<Table, uint64_t> read_items_;
  Unread unread_ = Unread::kNone;
};

// A layer inside a delegate is a step of the workspace's plan, and any other of the arena's.
void AddPlannedBytes(const Snapshot& snapshot, Facts& facts) {
  std::map<std::tuple<int, int, int, bool>, LayerInfo*> layers;
  std::set<std::pair<int, int>> prepared;
  for (const Owner& owner : facts.owners) {
    if (owner.IsOp() && owner.phase == Phase::kPrepare)
      prepared.emplace(owner.model, owner.subgraph);
  }
  for (const Subgraph& record : snapshot.Items<Table::kSubgraphs>()) {
    // The subgraph's arena was not seen.
    if (record.head_bytes < 0 && record.owner < facts.owners.size())
      prepared.erase({facts.owners[record.owner].model, facts.owners[record.owner].subgraph});
  }
  for (LayerInfo& layer : facts.layers) {
    layers[{layer.model, layer.subgraph, layer.node, layer.IsInsideDelegate()}] = &layer;
    if (!prepared.contains({layer.model, layer.subgraph})) continue;
    layer.alive_bytes = 0;
    if (layer.delegate_node != layer.node) layer.scratch_bytes = 0;
  }
  for (const PlanInfo& plan : facts.plans) {
    if (plan.kind == ListingKind::kPersistent) continue;
    const auto layer_of = [&, &subgraph = facts.owners[plan.owner]](int node) {
      const auto found = layers.find(
          {subgraph.model, subgraph.subgraph, node, plan.kind == ListingKind::kWorkspace});
      return found != layers.end() ? found->second : nullptr;
    };
    for (size_t step = 0; step < plan.steps.size(); ++step) {
      if (LayerInfo* layer = layer_of(plan.steps[step]))
        layer->alive_bytes = std::max(layer->alive_bytes.value_or(0), plan.alive_bytes[step]);
    }
    // A place that passes from one of a layer's own tensors to the next counts once.
    std::set<std::tuple<int, int64_t, int64_t, bool>> counted;
    for (const PlanTensor& tensor : plan.tensors) {
      LayerInfo* layer = layer_of(tensor.node);
      if (layer == nullptr) continue;
      const auto place =
          std::tuple(tensor.node, tensor.offset.value_or(0), tensor.bytes, tensor.is_scratch);
      if (tensor.offset && !counted.insert(place).second) continue;
      if (tensor.is_scratch) {
        layer->scratch_bytes = layer->scratch_bytes.value_or(0) + tensor.bytes;
      } else {
        layer->output_bytes += tensor.bytes;
      }
    }
  }
  // A tensor has an entry for each phase that has allocated it, and the largest comes first.
  std::set<std::pair<const LayerInfo*, std::string_view>> named;
  for (const DynamicTensor& tensor : facts.tensors) {
    const Owner& maker = facts.owners[tensor.owner];
    const auto found = layers.find({maker.model, maker.subgraph, maker.node, false});
    if (maker.IsOp() && found != layers.end() && named.emplace(found->second, tensor.name).second)
      found->second->output_bytes += IfKnown(tensor.largest_bytes).value_or(0);
  }
}

// A model's subgraphs take turns in one workspace, so only the plan that sets its size is kept.
void KeepOneWorkspace(Facts& facts) {
  const auto size_of = [](const PlanInfo& plan) {
    int64_t extent = 0;
    for (const PlanTensor& tensor : plan.tensors)
      extent = std::max(extent, tensor.offset.value_or(0) + tensor.bytes);
    return extent;
  };
  std::map<int, std::pair<int64_t, size_t>> largest;  // Its extent and its owner, by model.
  for (const PlanInfo& plan : facts.plans) {
    if (plan.kind != ListingKind::kWorkspace) continue;
    auto& known = largest[facts.owners[plan.owner].model];
    if (const int64_t extent = size_of(plan); extent > known.first) known = {extent, plan.owner};
  }
  std::erase_if(facts.plans, [&](const PlanInfo& plan) {
    return plan.kind == ListingKind::kWorkspace &&
           largest[facts.owners[plan.owner].model].second != plan.owner;
  });
}

void ReadTensorNames(Snapshot& snapshot, Facts& facts) {
  for (size_t owner = 0; owner < facts.owners.size(); ++owner) {
    const BlobId blob = snapshot.FactOf(FactKey::kTensorNames, owner).value_or(0);
    for (const auto& [node, name] : snapshot.CopyItems<TensorName>(blob))
      facts.named_tensors.push_back({owner, node, snapshot.Copy(name)});
  }
}

}  // namespace

void ReadLayers(Snapshot& snapshot, Facts& facts) {
  ListingReader reader(snapshot, facts);
  for (uint64_t index = 0; index < snapshot.Available(Table::kListings); ++index)
    reader.Read(index);
  std::stable_sort(facts.layers.begin(), facts.layers.end(), [](const auto& a, const auto& b) {
    return std::pair(a.model, a.subgraph) < std::pair(b.model, b.subgraph);
  });
  AddPlannedBytes(snapshot, facts);
  KeepOneWorkspace(facts);
  ReadTensorNames(snapshot, facts);
  for (const Holding& holding : snapshot.Items<Table::kHoldings>()) {
    if (holding.owner < facts.owners.size() && static_cast<size_t>(holding.detail) < kDetailCount) {
      facts.holdings.push_back({holding.owner, holding.detail, snapshot.Copy(holding.name),
                                IfKnown(holding.bytes).value_or(0)});
    }
  }
  const auto is_larger = [](const auto& a, const auto& b) { return a.bytes > b.bytes; };
  std::stable_sort(facts.plans.begin(), facts.plans.end(), is_larger);
  std::stable_sort(facts.holdings.begin(), facts.holdings.end(), is_larger);
  facts.unread_layers = reader.unread();
}

}  // namespace tfmon::report
