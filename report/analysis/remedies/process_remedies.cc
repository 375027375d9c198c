// The remedies that change the program itself: its interpreters' options, or its processes.
#include <algorithm>
#include <functional>
#include <map>

#include "report/analysis/remedies/proposals.h"
#include "report/analysis/remedies/remedies.h"

namespace tfmon::report::advice {

std::optional<Remedy> StopPreservingTensors(const RunUsage& run) {
  Models models = run.all;
  std::erase_if(models, [](const ModelUsage* model) { return !model->preserves_tensors; });
  if (models.empty()) return {};

  Remedy remedy{.key = "stop_preserving_tensors",
                .title = "Let the arena reuse the places of dead tensors",
                .models = IndicesOf(models),
                .how = IsLoadedFromPython(run.facts, *models[0])
                           ? "Leave out experimental_preserve_all_tensors=True."
                           : "Leave out InterpreterOptions::SetPreserveAllTensors.",
                .cost = "Only the outputs can be read after an invoke."};

  // The delegate's partitions change too, and with them what it keeps.
  remedy.anonymous_bytes = remedy[Pool::kPlans] =
      run.ResidentIn(Part::kArenas) + run.ResidentIn(Part::kDelegateWorkspace) +
      run.ResidentIn(Part::kDelegateSetup) - run.ResidentIn(Detail::kPackedWeights) +
      run.ResidentIn(Part::kAllocatorFree) + kLeastSavedBytes;
  remedy.is_bound = true;
  return remedy;
}

// A fork would wait for ever for the workers of an interpreter that has several threads.
std::optional<Remedy> ShareBetweenProcesses(const RunUsage& run) {
  // A runtime writes to this many pages of its own at its first load, whatever the model.
  constexpr int64_t kFirstLoadBytes = 600'000;
  if (run.facts.applied.AreWeightsBacked()) return {};
  std::map<int64_t, int64_t> repeated = RepeatedByIdentity(run.facts.workers);
  const auto repeated_of = [&](const ModelUsage& model) {
    return model.info->identity ? repeated[*model.info->identity] : 0;
  };
  const Models models = run.ModelsWhere(
      repeated_of, [](const ModelUsage& model) { return model.info->setup.threads == 1; });

  Remedy remedy{.key = "share_between_processes",
                .title = "Pack the weights once for all the workers",
                .is_for_the_run = true,
                .models = IndicesOf(models),
                .how =
                    "Load the model on one thread and allocate its tensors in the parent, "
                    "and then fork the workers.",
                .cost =
                    "No one process gets smaller. "
                    "Threads do not survive a fork."};

  // All that the load made is shared, but the parent gets a workspace that it never uses.
  const int64_t loaded = run.ResidentIn(Part::kDelegateSetup) +
                         run.ResidentIn(Detail::kIndirection) + run.ResidentIn(Part::kRuntime) +
                         kFirstLoadBytes;
  const int64_t packed_in_layers = SumOver(run.all, [](const ModelUsage& model) {
    return model.Sum([](const LayerInfo& layer) { return layer.packed_bytes.value_or(0); });
  });
  remedy.anonymous_bytes =
      Scaled(SumOver(models, repeated_of), loaded,
             std::max(run.ResidentIn(Detail::kPackedWeights), packed_in_layers)) -
      run.ResidentIn(Detail::kWorkspace);
  return remedy;
}

}  // namespace tfmon::report::advice
