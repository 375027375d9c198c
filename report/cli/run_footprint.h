// Sums the footprints of a run's processes, at the moment when they held the most together.
#pragma once

#include <cstdint>
#include <span>

#include "report/model/report.h"

namespace tfmon::cli {

// Times are in seconds, from any origin.
struct Life {
  const report::Report* report = nullptr;
  double birth = 0;
  double death = 0;
};

struct RunFootprint {
  int64_t bytes = 0;
  double moment = 0;
};

RunFootprint FootprintOfRun(std::span<const Life> lives);
// The most of a process's footprint that no other process had too.
std::optional<int64_t> OwnBytesOf(const report::Report& report);

}  // namespace tfmon::cli
