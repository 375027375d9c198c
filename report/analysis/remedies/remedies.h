// Works out from one run what each remedy would save. docs/advice.md has the rules and their proof.
#pragma once

#include <map>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

// Those that would help, largest saving of RSS first.
std::vector<Remedy> RemediesOf(const Report& report);
// The one of those that findings refer to.
std::optional<Remedy> WeightCacheFor(const Report& report);

// What the concurrent workers' packed weights take beyond one copy, by ModelInfo::identity.
std::map<int64_t, int64_t> RepeatedByIdentity(const std::vector<Worker>& workers);

}  // namespace tfmon::report
