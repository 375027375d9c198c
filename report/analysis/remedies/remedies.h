// Works out from one run what each remedy would save, and picks those that meet a budget.
// docs/advice.md has the rules and their proof.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

// The remedies that would help: a flag before a change of code, a predicted saving before a bound,
// and then the largest saving of working set first. Those that save only RSS come last.
std::vector<Remedy> RemediesOf(const Facts& facts);
// The first remedy that keeps one copy of the packed weights, if RemediesOf would give one.
// Findings refer to it.
std::optional<Remedy> SharingRemedyFor(const Facts& facts);

// The flags of `tfmon run` for a remedy that the library can apply.
std::string FlagsToApply(std::string_view key);

// What the concurrent workers' packed weights take beyond one copy, by ModelInfo::identity.
std::map<int64_t, int64_t> RepeatedByIdentity(const std::vector<Worker>& workers);

struct Selection {
  std::vector<const Remedy*> remedies;
  int64_t saved_bytes = 0;
};

// Picks the fewest remedies that save `wanted_bytes` of the working set, or else the fewest that
// save the most. A saving that is only an upper bound promises nothing, and is never picked.
Selection Select(const std::vector<Remedy>& remedies, int64_t wanted_bytes);

}  // namespace tfmon::report
