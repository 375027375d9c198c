#include "report/model/names.h"

#include <array>

#include "report/strings/units.h"

namespace tfmon::report {
namespace {

// Names the signals that commonly end a program. Their numbers are the same on every supported
// machine.
const char* SignalName(int64_t signal) {
  constexpr std::array<const char*, 16> kNames = {
      nullptr,  "SIGHUP",  "SIGINT",  "SIGQUIT", "SIGILL",  "SIGTRAP", "SIGABRT", "SIGBUS",
      "SIGFPE", "SIGKILL", "SIGUSR1", "SIGSEGV", "SIGUSR2", "SIGPIPE", "SIGALRM", "SIGTERM"};
  return static_cast<uint64_t>(signal) < kNames.size() ? kNames[signal] : nullptr;
}

}  // namespace
namespace {

template <class Enum, class... Names>
std::string_view Pick(Enum value, Names... names) {
  const std::array<std::string_view, sizeof...(names)> table{names...};
  const auto index = static_cast<size_t>(value);
  return index < table.size() ? table[index] : "unknown";
}

}  // namespace

std::string_view NameOf(Phase phase) { return Pick(phase, "init", "prepare", "invoke", "free"); }

std::string_view NameOf(Allocator allocator) { return Pick(allocator, "heap", "arena", "dynamic"); }

std::string_view NameOf(Ending ending) {
  return Pick(ending, "exit", "running", "killed", "snapshot");
}

std::string_view NameOf(Route route) { return Pick(route, "none", "hooks", "kernels"); }

std::string_view NameOf(OwnerKind kind) {
  return Pick(kind, "application", "runtime", "scope", "subgraph", "op", "delegate");
}

std::string_view NameOf(Cycle cycle) { return Pick(cycle, "", "invoke", "interpreter"); }

std::string_view NameOf(Leaks answer) { return Pick(answer, "unknown", "none", "found"); }

std::string_view NameOf(AxisKind axis) { return Pick(axis, "invoke", "load", "second"); }

std::string_view NameOf(WhenFull policy) { return Pick(policy, "overwrite", "drop", "grow"); }

std::string_view NameOf(ListingKind kind) {
  constexpr std::array kNames = {"layers", "workspace", "arena", "persistent"};
  return kNames[static_cast<size_t>(kind)];
}

std::string_view TitleOf(ListingKind kind) {
  if (kind == ListingKind::kWorkspace) return "delegate's workspace";
  return kind == ListingKind::kPersistent ? "persistent arena" : NameOf(kind);
}

std::string_view NameOf(Detail detail) {
  constexpr std::array<const char*, kDetailCount> kNames = {"",
                                                            "packed_weights",
                                                            "weight_copies",
                                                            "weight_cache",
                                                            "indirection",
                                                            "workspace",
                                                            "tensor_buffers",
                                                            "kv_cache",
                                                            "variables",
                                                            "model_buffers",
                                                            "linked_models",
                                                            "shared_memory"};
  return kNames[static_cast<size_t>(detail)];
}

std::string_view TitleOf(Detail detail) {
  constexpr std::array<const char*, kDetailCount> kTitles = {"",
                                                             "packed weights",
                                                             "dense copies of weights",
                                                             "weight cache",
                                                             "indirection buffers",
                                                             "planned workspace",
                                                             "tensor buffers",
                                                             "KV cache",
                                                             "resource variables",
                                                             "models in buffers",
                                                             "models linked into the program",
                                                             "shared memory"};
  return kTitles[static_cast<size_t>(detail)];
}

std::string_view NameOf(Exit exit) {
  if (exit == Exit::kExec) return "exec";
  return exit == Exit::kNormal ? "exit" : "_exit";
}

bool WasKilledAtItsLimit(const Facts& facts) {
  const std::optional<CgroupUse>& cgroup = facts.beyond_rss.cgroup;
  if (facts.ended != Ending::kKilled || facts.end.is_out_of_memory || !cgroup ||
      !cgroup->limit_bytes)
    return false;
  // The last checkpoint can be a step behind, and a large request is not touched when it is seen.
  int64_t bytes = std::max(ClampedSize(cgroup->bytes) - ClampedSize(cgroup->cache_bytes),
                           ClampedSize(facts.footprint.latest_bytes.value_or(0)));
  for (const InFlight& thread : facts.in_flight) bytes += ClampedSize(thread.requested_bytes);
  return bytes >= *cgroup->limit_bytes / 5 * 4;
}

std::string EndingOf(const Facts& facts) {
  const End& end = facts.end;
  if (facts.ended == Ending::kRunning) return "is running";
  if (facts.Has(Limitation::kFromDump)) return "in a dump of RAM";
  if (facts.IsSnapshot()) return facts.Has(Limitation::kFromCore) ? "in a core" : "in a snapshot";
  if (end.is_out_of_memory == true) return "ran out of memory";
  if (end.signal) {
    const char* name = SignalName(*end.signal);
    return "was killed by " +
           (name != nullptr ? std::string(name) : "signal " + std::to_string(*end.signal));
  }
  if (facts.ended == Ending::kKilled) {
    // Go's programs exit by a bare system call.
    const bool hides_its_exit =
        facts.IsWatched() || facts.footprint.managed_heap == ManagedHeap::kGo;
    return hides_its_exit ? "has ended" : "was killed or ended unseen";
  }
  if (end.exit == Exit::kExec) return "was replaced by exec";
  return end.status.value_or(0) == 0 ? "exited"
                                     : "exited with " + std::to_string(end.status.value_or(0));
}

std::string LabelOf(const Owner& owner) {
  if (owner.kind == OwnerKind::kSubgraph || owner.grouping == Grouping::kSubgraph) {
    return "Subgraph" + std::to_string(owner.subgraph);
  }
  if (owner.grouping == Grouping::kModel) return "model " + std::to_string(owner.model);
  if (owner.grouping == Grouping::kPhase) return std::string(NameOf(owner.phase));
  if (owner.grouping == Grouping::kType || !owner.IsOp()) return owner.name;
  std::string label = owner.name;
  label += Pick(owner.phase, "Init_", "Prepare_", "_", "Free_");
  return label + std::to_string(owner.node);
}

std::vector<std::string> QualifiersOf(const Facts& facts, const Owner& owner) {
  std::vector<std::string> qualifiers;
  if (owner.IsOp() && owner.subgraph > 0 && owner.grouping != Grouping::kSubgraph) {
    qualifiers.push_back("subgraph " + std::to_string(owner.subgraph));
  }
  if (facts.models.size() > 1 && owner.model >= 0 && owner.grouping != Grouping::kModel) {
    qualifiers.push_back("model " + std::to_string(owner.model));
  }
  return qualifiers;
}

std::string DisplayName(const Facts& facts, const Owner& owner) {
  std::string place = LabelOf(owner);
  for (const std::string& qualifier : QualifiersOf(facts, owner)) place += " of " + qualifier;
  return place;
}

std::string DisplayName(const Facts& facts, const LayerInfo& layer) {
  return DisplayName(facts, {.kind = OwnerKind::kOp,
                             .name = layer.name,
                             .model = layer.model,
                             .subgraph = layer.subgraph,
                             .node = layer.node});
}

std::string DisplayName(const Facts& facts, const HeldBlocks& held) {
  if (held.block_bytes != 0) return "blocks of " + FormatCount(held.block_bytes) + " B";
  std::string name(held.detail != Detail::kNone         ? TitleOf(held.detail)
                   : held.part == Part::kArenas         ? "arenas"
                   : held.part == Part::kDynamicTensors ? "dynamic tensors"
                                                        : "XNNPACK's structures");
  if (held.model >= facts.models.size()) return name;
  const std::string& model = facts.models[held.model].name;
  return name + " of " + (model.empty() ? "model " + std::to_string(held.model) : model);
}

std::string DisplayName(const Facts& facts, const Finding& finding) {
  return finding.owner ? DisplayName(facts, facts.owners[*finding.owner]) : "the allocator";
}

std::string HeadlineOf(const Facts& facts, const Finding& finding) {
  std::string text = std::string(finding.kind->key) + ": " + FormatAmountInUnits(finding.bytes);
  if (finding.kind->cycle != Cycle::kNone) text.append(" per ").append(NameOf(finding.kind->cycle));
  text += " in " + DisplayName(facts, finding);
  return finding.is_outside_tflite ? text + ", outside TFLite" : text;
}

std::string NameOrPlaceholder(const std::string& name) { return name.empty() ? "(unnamed)" : name; }

std::string NameOrPlaceholder(const PlanTensor& tensor) {
  return tensor.is_scratch && tensor.name.empty() ? "(scratch)" : NameOrPlaceholder(tensor.name);
}

std::string TextOf(const Shape& shape) {
  if (shape.rank < 0 || shape.rank > Shape::kMaxRank) return "?";
  std::string text = "[";
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (axis > 0) text += ',';
    text += std::to_string(shape.dims[axis]);
  }
  return text + ']';
}

std::string BaseName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

int64_t HeldAtPeak(const Owner& owner) {
  return owner.heap.bytes_at_peak + owner.tensors.bytes_at_peak + owner.arenas.bytes_at_peak;
}

int64_t HeldNow(const Owner& owner) {
  return owner.heap.live_bytes + owner.tensors.live_bytes + owner.arenas.live_bytes;
}

int64_t PeakOf(const Owner& owner) {
  return owner.heap.peak_bytes + owner.tensors.peak_bytes + owner.arenas.peak_bytes;
}

std::string WhyOpsAreUnseen(const Facts& facts) {
  if (facts.attached == Route::kNone) return "no ops were seen";
  return facts.Has(Limitation::kUnknownLayout) || facts.Has(Limitation::kPatchRefused)
             ? "some ops were not seen"
             : "";
}

std::vector<InFlight> BusyThreads(const Facts& facts) {
  std::vector<InFlight> threads = facts.in_flight;
  std::erase_if(threads, [&](const InFlight& thread) {
    const Owner& owner = facts.owners[thread.owner];
    // Between the ops of a loop's body, the thread is still in the WHILE.
    const bool may_be_in_op = owner.IsOp() || owner.subgraph > 0;
    return !may_be_in_op && owner.kind != OwnerKind::kScope && thread.requested_bytes == 0;
  });
  return threads;
}

}  // namespace tfmon::report
