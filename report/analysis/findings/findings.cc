// Looks for each kind of finding that meson.build lists.
#include "report/analysis/findings/findings.h"

#include <algorithm>

#include "report/analysis/findings/list.h"

namespace tfmon::report {

#define TFMON_DECLARE(name)       \
  namespace findings::name {      \
  extern const FindingKind kKind; \
  }
TFMON_FINDINGS(TFMON_DECLARE)

std::vector<Finding> FindingsOf(const Report& report) {
  if (!report.sees_malloc) return {};
  std::vector<Finding> all;
#define TFMON_ADDRESS(name) &findings::name::kKind,
  for (const FindingKind* kind : {TFMON_FINDINGS(TFMON_ADDRESS)}) {
    std::vector<Finding> found = kind->find(report);
    std::stable_sort(found.begin(), found.end(),
                     [](const Finding& a, const Finding& b) { return a.bytes > b.bytes; });
    for (Finding& finding : found) all.emplace_back(std::move(finding)).kind = kind;
  }
  return all;
}

}  // namespace tfmon::report
