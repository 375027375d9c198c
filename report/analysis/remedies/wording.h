// How each remedy is applied to some of a run's models, in the API that the program uses.
#pragma once

#include "report/analysis/remedies/model_usage.h"
#include "report/model/report.h"

namespace tfmon::report::advice {

// Each has all but its savings. The models of these five are not empty, and have one API.
Remedy WeightCache(const Report& report, const Models& models);
Remedy TransientIndirection(const Models& models, bool has_weight_cache);
Remedy ModelPath(const Models& models);
Remedy NewerRuntime(const Models& models);
Remedy WithoutXnnpack(const Models& models);

Remedy DropModelPages(const Report& report, const Models& models);
Remedy QuantizeWeights(const Models& models);
Remedy AvoidWeightCopies(const Models& models);
Remedy StopPreservingTensors(const Report& report, const Models& models);
Remedy ShareBetweenProcesses(const Models& models);
Remedy TrimAllocator(const Report& report);

}  // namespace tfmon::report::advice
