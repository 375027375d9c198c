// Works out again the plan of XNNPACK's workspace. The library copies the planner's table as that
// is freed, but a snapshot has only its results: each value's address, and what each op reads and
// writes.
#pragma once

#include <optional>
#include <vector>

#include "hooks/xnnpack/tables.h"

namespace tfmon::inspect {

// The words of a value's record that hold the address and the size of its data.
struct ValueFields {
  size_t data = 0;
  size_t bytes = 0;
};

// `tables` must have the values' tensors.
std::optional<ValueFields> FindValueFields(const SubgraphReader& reader,
                                           const XnnpackTables& tables);

// Gives the table that the planner had. It is empty if there is no plan yet, or if a check fails.
std::vector<Usage> RecoverPlan(const abi::Node& node, const XnnpackTables& tables,
                               ValueFields fields);

}  // namespace tfmon::inspect
