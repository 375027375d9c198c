// A remedy's savings in words, for the log and for `tfmon advise`.
#pragma once

#include "report/render/rows/table.h"

namespace tfmon::report::tables::remedies {

// "13.6 MB less RSS, 14.0 MB less anonymous memory".
std::string SavingsOf(const Remedy& remedy, const Style& style);
Row RowOf(const Remedy& remedy);

}  // namespace tfmon::report::tables::remedies
