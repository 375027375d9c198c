// TFLite Micro's Arena and Allocations tables, with its own headings.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "report/report.h"
#include "report/text/record.h"

namespace tfmon::report {

inline constexpr std::array<std::string_view, kAllocationKindCount> kAllocationKindNames = {
    "Eval tensor data",       "Persistent tensor data",      "Persistent quantization data",
    "Persistent buffer data", "Tensor variable buffer data", "Node and registration array",
    "Operation data"};

std::vector<Record> ArenaRecords(const MicroTables& micro);
std::vector<Record> AllocationRecords(const MicroTables& micro);
// Laid out as TFLite Micro's benchmark prints it, so that the two can be compared.
std::string MicroTable(std::string_view title, const std::vector<Record>& rows);

}  // namespace tfmon::report
