// The list of remedies. Each is one function, which says how to apply the remedy in the API that
// the program uses, and works out what it would save. It gives nothing if the remedy does not
// apply.
#pragma once

#include <array>
#include <optional>

#include "report/analysis/remedies/model_usage.h"

namespace tfmon::report::advice {

std::optional<Remedy> FileBackedWeights(const RunUsage& run);
std::optional<Remedy> SmallerInput(const RunUsage& run);
std::optional<Remedy> StaticShapes(const RunUsage& run);
std::optional<Remedy> WeightCache(const RunUsage& run);
std::optional<Remedy> DropModelPages(const RunUsage& run);
std::optional<Remedy> TransientIndirection(const RunUsage& run);
std::optional<Remedy> ModelPath(const RunUsage& run);
std::optional<Remedy> QuantizeWeights(const RunUsage& run);
std::optional<Remedy> AvoidWeightCopies(const RunUsage& run);
std::optional<Remedy> NewerRuntime(const RunUsage& run);
std::optional<Remedy> WithoutXnnpack(const RunUsage& run);
std::optional<Remedy> StopPreservingTensors(const RunUsage& run);
std::optional<Remedy> TrimAllocator(const RunUsage& run);
std::optional<Remedy> ShareBetweenProcesses(const RunUsage& run);

// Remedies that save the same keep this order.
inline constexpr std::array kProposals = {
    FileBackedWeights, WeightCache,           DropModelPages,    TransientIndirection,
    ModelPath,         QuantizeWeights,       AvoidWeightCopies, NewerRuntime,
    WithoutXnnpack,    StopPreservingTensors, TrimAllocator,     ShareBetweenProcesses,
    StaticShapes,      SmallerInput};

// Whether the library could apply its remedies to this program.
bool CanApplyRemedies(const Facts& facts);
// The words of TrimAllocator, which a finding shares.
Remedy HowToTrimAllocator(const Facts& facts);

}  // namespace tfmon::report::advice
