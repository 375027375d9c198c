// A report's tables as records. The keys are part of the interface: see docs/report.md.
#pragma once

#include <functional>

#include "report/report.h"
#include "report/text/options.h"
#include "report/text/record.h"

namespace tfmon::report {

struct RecordTable {
  Record columns;  // A row of no meaning, which gives an empty table its keys too.
  size_t size = 0;
  std::function<Record(size_t index)> row;  // Made on demand: a table can have 200,000.
};

// The report and the options must outlive the result.
RecordTable RecordsOf(const Report& report, Section section, const ViewOptions& options);

// Adds the five keys of a total.
void AddFigures(Record& record, const Figures& figures, bool is_known);
// Adds model, subgraph, node, name, phase and label.
void AddOwner(Record& record, const Owner& owner, Grouping grouping = Grouping::kNone);

}  // namespace tfmon::report
