// The remedies for activations, which change the size or the shapes of a model's input.
#include <algorithm>

#include "report/analysis/remedies/proposals.h"
#include "report/model/names.h"
#include "report/strings/units.h"

namespace tfmon::report::advice {
namespace {

struct SmallerShape {
  Shape shape;
  double share = 1;  // Of the elements.
  const char* means = "";
  bool is_proportional = true;  // If not, the activations may fall with the square of the share.
};

// It halves the batch, or else an image's sides, or else the longest axis.
std::optional<SmallerShape> Halved(const Shape& shape) {
  constexpr int32_t kLeastSide = 16;
  if (shape.rank < 1 || shape.rank > Shape::kMaxRank) return {};
  SmallerShape smaller{shape};
  const auto halve = [&](size_t axis) {
    smaller.shape.dims[axis] /= 2;
    smaller.share *= static_cast<double>(smaller.shape.dims[axis]) / shape.dims[axis];
  };
  const auto longest = std::max_element(shape.dims.begin(), shape.dims.begin() + shape.rank);
  if (*longest < 2) return {};
  if (shape.rank > 1 && shape.dims[0] > 1) {
    halve(0);
    smaller.means = "a smaller batch";
  } else if (shape.rank == 4 && std::min(shape.dims[1], shape.dims[2]) >= kLeastSide) {
    halve(1);
    halve(2);
    smaller.means = "a smaller image, or tiles";
  } else {
    halve(longest - shape.dims.begin());
    smaller.means = "a shorter input, or pieces of it";
    smaller.is_proportional = false;
  }
  return smaller;
}

// By model. The accounts have them even where a kill came before there was a plan.
std::vector<int64_t> ActivationsAtPeak(const Facts& facts) {
  std::vector<int64_t> bytes(facts.models.size());
  const auto add = [&](size_t owner, int64_t amount) {
    if (const int model = facts.owners[owner].model; model >= 0) bytes[model] += amount;
  };
  for (size_t index = 0; index < facts.owners.size(); ++index) {
    const Owner& owner = facts.owners[index];
    const bool is_workspace = owner.kind == OwnerKind::kDelegate && owner.phase != Phase::kInit;
    add(index, ClampedSize(owner.arenas.bytes_at_peak) + ClampedSize(owner.tensors.bytes_at_peak) +
                   (is_workspace ? ClampedSize(owner.heap.bytes_at_peak) : 0));
  }
  // Each of a model's interpreters has its own persistent arena, which no input changes.
  for (const ArenaInfo& arena : facts.arenas) {
    add(arena.owner, -Scaled(ClampedSize(facts.owners[arena.owner].arenas.bytes_at_peak),
                             arena.tail_bytes.value_or(0), arena.total_bytes));
  }
  for (const HoldingInfo& holding : facts.holdings)
    add(holding.owner, holding.detail == Detail::kVariables ? -holding.bytes : 0);
  const bool is_workspace_in_init = IsOldXnnpack(facts);
  for (const PlanInfo& plan : facts.plans)
    add(plan.owner, is_workspace_in_init && plan.kind == ListingKind::kWorkspace ? plan.bytes : 0);
  for (int64_t& of_model : bytes) of_model = ClampedSize(of_model);
  return bytes;
}

// An arena is refused outside any op, and is then taken to be that of the latest model.
int64_t RefusedFor(const Facts& facts, int model) {
  if (!facts.refused) return 0;
  const Owner& owner = facts.owners[facts.refused->owner];
  const bool is_models =
      owner.model >= 0 ? owner.model == model && owner.phase != Phase::kInit
                       : owner.kind == OwnerKind::kRuntime && model + 1 == std::ssize(facts.models);
  return is_models ? ClampedBytes(static_cast<double>(facts.refused->bytes)) : 0;
}

bool HasVariables(const Facts& facts, int model) {
  return std::ranges::any_of(facts.holdings, [&](const HoldingInfo& holding) {
    return holding.detail == Detail::kVariables && facts.owners[holding.owner].model == model;
  });
}

}  // namespace

std::optional<Remedy> SmallerInput(const RunUsage& run) {
  const Facts& facts = run.facts;
  const std::vector<int64_t> held = ActivationsAtPeak(facts);
  const auto needed_by = [&](const ModelUsage* model) {
    return held[model->index] + RefusedFor(facts, model->index);
  };
  if (run.all.empty()) return {};
  const ModelUsage& model = **std::ranges::max_element(run.all, {}, needed_by);
  const int64_t refused = RefusedFor(facts, model.index);
  const int64_t needed = needed_by(&model);
  const int64_t peak = std::max(facts.footprint.bytes.value_or(0), facts.total.peak_bytes);
  const std::optional<SmallerShape> smaller = Halved(model.info->setup.largest_input);
  // A framework chooses its own models' inputs.
  if (!smaller || (refused == 0 && needed < peak / 3) ||
      (model.api == Api::kFramework && !model.Has(kFileIsTheModel))) {
    return {};
  }

  Remedy remedy{.key = "smaller_input",
                .title = "Give the model a smaller input",
                .changes_model = true,
                .models = {model.index},
                .how = "Activations take " + std::string(refused != 0 ? "at least " : "") +
                       FormatBytes(needed) + ", and grow with the input. Use " + smaller->means +
                       ": the saving is for " + TextOf(smaller->shape) + " in place of " +
                       TextOf(model.info->setup.largest_input) +
                       ". Resize the input, or convert the model again if its shapes are fixed.",
                .cost = "More invokes for the same data, or other outputs: check the accuracy."};
  if (refused != 0)
    remedy.how += " That includes the " + FormatBytes(refused) + " that were refused.";
  if (refused != 0 || facts.ended == Ending::kKilled)
    remedy.how += " The saving is from what a whole run would need, and not from this one's peak.";

  // Gradients are activations too, but have the size of the weights.
  remedy.is_bound = !smaller->is_proportional || refused != 0 || HasVariables(facts, model.index);
  const double left = smaller->is_proportional ? smaller->share : smaller->share * smaller->share;
  remedy.anonymous_bytes = ClampedBytes(static_cast<double>(needed) * (1 - left));
  remedy[Pool::kIndirection] = std::min(
      remedy.anonymous_bytes,
      ClampedBytes(static_cast<double>(run.ResidentIn(Detail::kIndirection)) * (1 - left)));
  remedy[Pool::kPlans] = remedy.anonymous_bytes - remedy[Pool::kIndirection];
  return remedy;
}

// A plan needs room for the largest of them at least. The run does not show which others would be
// alive with it, so the saving is a bound.
std::optional<Remedy> StaticShapes(const RunUsage& run) {
  constexpr int kLeastTensors = 3;
  struct Dynamic {
    int count = 0;
    int64_t bytes = 0;
    int64_t largest_bytes = 0;
  };
  std::vector<Dynamic> dynamics(run.usages.size());
  for (const DynamicTensor& tensor : run.facts.tensors) {
    const Owner& maker = run.facts.owners[tensor.owner];
    const int64_t bytes = ClampedSize(tensor.figures.bytes_at_peak);
    if (!maker.IsOp() || maker.model < 0 || bytes == 0 || maker.name == "ASSIGN_VARIABLE") continue;
    Dynamic& dynamic = dynamics[maker.model];
    dynamic = {dynamic.count + 1, ClampedSize(dynamic.bytes + bytes),
               std::max(dynamic.largest_bytes, ClampedSize(tensor.largest_bytes))};
  }
  const auto saved_in = [&](const ModelUsage& model) {
    return dynamics[model.index].bytes - dynamics[model.index].largest_bytes;
  };
  const Models models = run.ModelsWhere(saved_in, [&](const ModelUsage& model) {
    return dynamics[model.index].count >= kLeastTensors;
  });
  if (models.empty()) return {};

  const int64_t count =
      SumOver(models, [&](const auto& model) { return dynamics[model.index].count; });
  Remedy remedy{.key = "static_shapes",
                .title = "Give the model static shapes",
                .is_bound = true,
                .changes_model = true,
                .models = IndicesOf(models),
                .how = "Dynamic tensors share no space, so " + FormatCount(count) +
                       " of them stay live together. Convert the model with fixed shapes and "
                       "constant sizes, and pad the input. The table 'tensors' names their ops.",
                .cost = "A short input takes as long as the longest."};
  remedy.anonymous_bytes = remedy[Pool::kPlans] = SumOver(models, saved_in);
  return remedy;
}

}  // namespace tfmon::report::advice
