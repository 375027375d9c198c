// The kinds of finding that come from growth, and how trends become such findings.
#pragma once

#include <string>
#include <vector>

#include "report/analysis/leaks/account_trends.h"

namespace tfmon::report::leaks {

inline constexpr FindingKind kPerInvoke{"leak_per_invoke", "Leak", Cycle::kInvoke, true};
inline constexpr FindingKind kPerInterpreter{"leak_per_interpreter", "Leak", Cycle::kInterpreter,
                                             true};
inline constexpr FindingKind kOverTime{"leak_over_time", "Leak over time", Cycle::kNone, true};
inline constexpr FindingKind kNotDestroyed{"interpreters_not_destroyed",
                                           "Interpreters not destroyed", Cycle::kInterpreter, true};
inline constexpr FindingKind kBacklog{"backlog", "Backlog"};

// Most serious first.
inline constexpr std::array kKinds = {&kNotDestroyed, &kPerInvoke, &kPerInterpreter, &kOverTime,
                                      &kBacklog};

// By kind, and then by size.
std::vector<Finding> FindingsOf(const Facts& facts, const RunTrends& trends);

// If the footprint grows by Python's small objects, and the only other leak is a container's, the
// two become one.
void AddLeakOfFootprint(Finding leak, std::vector<Finding>& findings);

// Also for growth that is too short or too uneven to be a finding.
void SetGrowthOfSites(const RunTrends& trends, std::vector<Site>& sites);

// The owner that keeps an account's growth.
size_t KeeperOf(const AccountTrend& one);

// "2,000 invokes", "5 loads", "1.50 s".
std::string SpanText(AxisKind axis, double span);

}  // namespace tfmon::report::leaks
