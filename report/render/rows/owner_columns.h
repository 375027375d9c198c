// The groups of columns that several tables share. A table shows one to people as in
// row["frees"].Show("Frees").
#pragma once

#include "report/model/report.h"
#include "report/render/rows/row.h"

namespace tfmon::report {

// model, subgraph, node, name, phase and label.
void AddOwner(Row& row, const Owner& owner);
// For people: the label, with the model and subgraph where those are needed.
Cell& AddPlace(Row& row, const Report& report, const Owner& owner);
// allocations, frees, allocated_bytes, live_bytes and peak_bytes.
void AddFigures(Row& row, const Figures& figures, bool is_known = true);
// invokes, steady_invokes, interpreters_created and interpreters_ended.
void AddCycles(Row& row, const Cycles& cycles);

}  // namespace tfmon::report
