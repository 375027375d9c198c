// Works out which pages of models and caches steady invokes read. With the footprint, those make
// the working set.
#pragma once

#include "report/analysis/remedies/model_usage.h"
#include "report/model/report.h"

namespace tfmon::report {

PagesRead PagesReadBy(const Facts& facts);
Needs NeedsOf(std::optional<int64_t> footprint_bytes, const PagesRead& pages);

namespace advice {
// Of one copy of the model, if it were mapped from a file.
int64_t BytesReadByInvokes(const ModelUsage& model);
bool IsReadInSteadyState(const Facts& facts, const ModelUsage& model);
}  // namespace advice

}  // namespace tfmon::report
