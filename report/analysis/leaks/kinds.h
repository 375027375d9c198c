// The kinds of finding that come from growth.
#pragma once

#include <array>

#include "report/model/report.h"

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

inline bool IsOutsideTflite(const Owner& owner) {
  return owner.kind == OwnerKind::kApplication || owner.kind == OwnerKind::kScope;
}

}  // namespace tfmon::report::leaks
