#include "report/text/owners.h"

#include <map>
#include <set>
#include <tuple>

#include "report/names.h"
#include "report/text/units.h"

namespace tfmon::report {
namespace {

template <class Value>
bool Allows(const std::vector<Value>& wanted, Value value) {
  return wanted.empty() || std::find(wanted.begin(), wanted.end(), value) != wanted.end();
}

bool ContainsInAnyCase(std::string_view text, std::string_view part) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c; };
  return std::search(text.begin(), text.end(), part.begin(), part.end(),
                     [&](char a, char b) { return lower(a) == lower(b); }) != text.end();
}

bool Matches(const OpQuery& query, const Owner& op) {
  const auto is_in_label = [&](const std::string& part) {
    return ContainsInAnyCase(LabelOf(op), part);
  };
  return Allows(query.phases, op.phase) && Allows(query.models, op.model) &&
         Allows(query.subgraphs, op.subgraph) && Allows(query.nodes, op.node) &&
         (query.names.empty() || std::any_of(query.names.begin(), query.names.end(), is_in_label));
}

void Add(Figures& sum, const Figures& more) {
  sum.allocations += more.allocations;
  sum.frees += more.frees;
  sum.allocated_bytes += more.allocated_bytes;
  sum.live_bytes += more.live_bytes;
  sum.peak_bytes += more.peak_bytes;
  sum.bytes_at_peak += more.bytes_at_peak;
}

// What the ops of one group have in common.
Owner CommonPart(const Owner& op, Grouping grouping) {
  Owner group{.kind = RowKind::kOp};
  const bool by_node = grouping == Grouping::kNode;
  if (by_node) group.node = op.node;
  if (by_node || grouping == Grouping::kType) {
    group.name = op.name;
    group.kind = op.kind;
  }
  if (by_node || grouping == Grouping::kSubgraph) group.subgraph = op.subgraph;
  if (grouping != Grouping::kType && grouping != Grouping::kPhase) group.model = op.model;
  if (grouping == Grouping::kPhase) group.phase = op.phase;
  return group;
}

bool ComesFirst(const Owner& a, const Owner& b, SortKey key) {
  if (key == SortKey::kName && a.name != b.name) return a.name < b.name;
  if (ScoreOf(a, key) != ScoreOf(b, key)) return ScoreOf(a, key) > ScoreOf(b, key);
  return std::tie(a.model, a.subgraph, a.node, a.phase, a.name) <
         std::tie(b.model, b.subgraph, b.node, b.phase, b.name);
}

std::string ModuleAndOffset(const Report& report, uint64_t address) {
  for (const ModuleInfo& module : report.modules) {
    if (address < module.begin || address >= module.end) continue;
    return module.path.substr(module.path.rfind('/') + 1) + '+' +
           FormatHex(address - module.load_bias);
  }
  return FormatHex(address);
}

}  // namespace

int64_t HeldAtPeak(const Owner& owner) {
  return owner.heap.bytes_at_peak + owner.tensors.bytes_at_peak + owner.arenas.bytes_at_peak;
}

int64_t HeldNow(const Owner& owner) {
  return owner.heap.live_bytes + owner.tensors.live_bytes + owner.arenas.live_bytes;
}

int64_t PeakOf(const Owner& owner) {
  return owner.heap.peak_bytes + owner.tensors.peak_bytes + owner.arenas.peak_bytes;
}

int64_t ScoreOf(const Owner& owner, SortKey key) {
  switch (key) {
    case SortKey::kPeak:
      return PeakOf(owner);
    case SortKey::kLive:
      return HeldNow(owner);
    case SortKey::kAtPeak:
      return HeldAtPeak(owner);
    case SortKey::kAllocated:
      return owner.heap.allocated_bytes;
    case SortKey::kAllocations:
      return owner.heap.allocations;
    case SortKey::kCalls:
      return owner.calls;
    case SortKey::kTensors:
      return owner.tensors.peak_bytes;
    default:
      return 0;
  }
}

std::string PlaceOf(const Report& report, const Owner& owner, Grouping grouping) {
  std::string place = LabelOf(owner, grouping);
  if (owner.IsOp() && owner.subgraph > 0 && grouping != Grouping::kSubgraph) {
    place += " of subgraph " + std::to_string(owner.subgraph);
  }
  if (report.models.size() > 1 && owner.model >= 0 && grouping != Grouping::kModel) {
    place += " of model " + std::to_string(owner.model);
  }
  return place;
}

std::string HeadlineOf(const Report& report, const Finding& finding) {
  std::string text = std::string(NameOf(finding.kind)) + ": " + FormatBytes(finding.bytes);
  if (finding.kind == FindingKind::kLeakPerInterpreter) text += " per interpreter";
  if (finding.kind == FindingKind::kLeakPerInvoke ||
      finding.kind == FindingKind::kSteadyStateAllocation) {
    text += " per invoke";
  }
  text +=
      " in " + (finding.owner ? PlaceOf(report, report.owners[*finding.owner]) : "the allocator");
  return finding.is_outside_tflite ? text + ", outside TFLite" : text;
}

std::string LabelOf(const Owner& owner, Grouping grouping) {
  switch (grouping) {
    case Grouping::kType:
      return owner.name;
    case Grouping::kSubgraph:
      return "Subgraph" + std::to_string(owner.subgraph);
    case Grouping::kPhase:
      return std::string(NameOf(owner.phase));
    case Grouping::kModel:
      return "model " + std::to_string(owner.model);
    default:
      return LabelOf(owner);
  }
}

OpRows::OpRows(const Report& report, const OpQuery& query) {
  for (const Owner& owner : report.owners) {
    if (owner.IsOp() && Matches(query, owner)) rows_.push_back(&owner);
  }
  if (query.grouping != Grouping::kNone) Group(query.grouping);
  if (query.min_bytes > 0) {
    std::erase_if(rows_, [&](const Owner* op) { return PeakOf(*op) < query.min_bytes; });
  }
  std::stable_sort(rows_.begin(), rows_.end(),
                   [&](const Owner* a, const Owner* b) { return ComesFirst(*a, *b, query.sort); });
  if (query.is_reversed) std::reverse(rows_.begin(), rows_.end());
}

void OpRows::Group(Grouping grouping) {
  std::map<std::tuple<int, int, int, Phase, std::string>, Owner*> by_key;
  for (const Owner* op : rows_) {
    Owner common = CommonPart(*op, grouping);
    Owner*& group = by_key[{common.model, common.subgraph, common.node, common.phase, common.name}];
    if (group == nullptr) group = &groups_.emplace_back(std::move(common));
    group->calls += op->calls;
    group->steady_allocations += op->steady_allocations;
    group->steady_bytes += op->steady_bytes;
    for (const auto figures : {&Owner::heap, &Owner::tensors, &Owner::arenas, &Owner::mappings}) {
      Add(group->*figures, op->*figures);
    }
  }
  rows_.clear();
  for (const Owner& group : groups_) rows_.push_back(&group);
}

std::vector<const Owner*> DelegateNodes(const Report& report) {
  std::set<std::tuple<int, int, int, std::string_view>> seen;
  std::vector<const Owner*> nodes;
  for (const Owner& owner : report.owners) {
    if (!owner.replaced_nodes.empty() &&
        seen.emplace(owner.model, owner.subgraph, owner.node, owner.name).second) {
      nodes.push_back(&owner);
    }
  }
  return nodes;
}

std::vector<InFlight> BusyThreads(const Report& report) {
  std::vector<InFlight> threads = report.in_flight;
  std::erase_if(threads, [&](const InFlight& thread) {
    const Owner& owner = report.owners[thread.owner];
    return !owner.IsOp() && owner.kind != RowKind::kScope && thread.requested_bytes == 0;
  });
  return threads;
}

std::vector<std::string> FramesOf(const Report& report, const CallSite& site,
                                  const FrameResolver& resolve) {
  std::vector<std::string> frames;
  for (const uint64_t address : site.frames) {
    std::vector<std::string> functions = resolve ? resolve(address) : std::vector<std::string>();
    if (functions.empty()) functions.push_back(ModuleAndOffset(report, address));
    frames.insert(frames.end(), functions.begin(), functions.end());
  }
  return frames;
}

}  // namespace tfmon::report
