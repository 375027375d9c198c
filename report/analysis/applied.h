// Says why a remedy of TFMON_APPLY was not applied. The library warns in the same words.
#pragma once

#include <string>

#include "buffer/format/applied.h"
#include "report/model/report.h"

namespace tfmon::report {

// `error` is as in file_io.h, or 0.
std::string TextOf(Obstacle obstacle, int error);

// Those that the library met, or else that it never saw XNNPACK, with their errors.
std::vector<std::pair<Obstacle, int>> ObstaclesOf(const Facts& facts);
void NoteUnappliedRemedies(Report& report);

}  // namespace tfmon::report
