// The one place where an owner's label is spelled.
#include "report/model/names.h"

#include <array>

#include "report/strings/units.h"

namespace tfmon::report {
namespace {

// Those that commonly end a program. Their numbers are the same on every supported machine.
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

std::string_view NameOf(Ending ending) { return Pick(ending, "exit", "running", "killed"); }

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

std::string EndingOf(const Report& report) {
  const End& end = report.end;
  if (report.ended == Ending::kRunning) return "is running";
  if (end.is_out_of_memory == true) return "ran out of memory";
  if (end.signal) {
    const char* name = SignalName(*end.signal);
    return "was killed by " +
           (name != nullptr ? std::string(name) : "signal " + std::to_string(*end.signal));
  }
  if (report.ended == Ending::kKilled) return "was killed or ended unseen";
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

std::vector<std::string> QualifiersOf(const Report& report, const Owner& owner) {
  std::vector<std::string> qualifiers;
  if (owner.IsOp() && owner.subgraph > 0 && owner.grouping != Grouping::kSubgraph) {
    qualifiers.push_back("subgraph " + std::to_string(owner.subgraph));
  }
  if (report.models.size() > 1 && owner.model >= 0 && owner.grouping != Grouping::kModel) {
    qualifiers.push_back("model " + std::to_string(owner.model));
  }
  return qualifiers;
}

std::string PlaceOf(const Report& report, const Owner& owner) {
  std::string place = LabelOf(owner);
  for (const std::string& qualifier : QualifiersOf(report, owner)) place += " of " + qualifier;
  return place;
}

std::string PlaceOf(const Report& report, const LayerInfo& layer) {
  return PlaceOf(report, {.kind = OwnerKind::kOp,
                          .name = layer.name,
                          .model = layer.model,
                          .subgraph = layer.subgraph,
                          .node = layer.node});
}

std::string PlaceOf(const Report& report, const Finding& finding) {
  return finding.owner ? PlaceOf(report, report.owners[*finding.owner]) : "the allocator";
}

std::string HeadlineOf(const Report& report, const Finding& finding) {
  std::string text = std::string(finding.kind->key) + ": " + FormatAmountInUnits(finding.bytes);
  if (finding.kind->cycle != Cycle::kNone) text.append(" per ").append(NameOf(finding.kind->cycle));
  text += " in " + PlaceOf(report, finding);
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

}  // namespace tfmon::report
