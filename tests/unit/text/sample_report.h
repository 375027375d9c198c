// A small report whose figures can be added up by hand.
#pragma once

#include <string>

#include "report/model/report.h"

namespace tfmon::report {

inline Owner Op(const std::string& name, int node, Phase phase, int64_t peak_bytes) {
  return {.kind = OwnerKind::kOp,
          .name = name,
          .model = 0,
          .subgraph = 0,
          .node = node,
          .phase = phase,
          .calls = 20,
          .heap = {.allocations = 10,
                   .allocated_bytes = 3 * peak_bytes,
                   .peak_bytes = peak_bytes,
                   .bytes_at_peak = peak_bytes}};
}

inline constexpr size_t kConvPrepare = 2;
inline constexpr size_t kConvInvoke = 3;
inline constexpr size_t kUnique = 4;
inline constexpr size_t kSubgraph = 6;

inline Report SampleReport() {
  Report report{{.program = "app", .pid = 42, .attached = Route::kKernels}};
  report.owners = {{.name = "application",
                    .heap = {.allocations = 1, .peak_bytes = 1000, .bytes_at_peak = 1000}},
                   {.kind = OwnerKind::kRuntime, .name = "runtime"},
                   Op("CONV_2D", 3, Phase::kPrepare, 50'000),
                   Op("CONV_2D", 3, Phase::kInvoke, 4000),
                   Op("UNIQUE", 6, Phase::kInvoke, 20'000),
                   Op("CONV_2D", 7, Phase::kInvoke, 25'000),
                   {.kind = OwnerKind::kSubgraph, .model = 0, .subgraph = 0}};
  report.total = report.allocators[0] = {.allocations = 41, .peak_bytes = 100'000};
  report.cycles = {.invokes = 21, .steady_invokes = 20, .interpreters_created = 1};
  report.models = {{.path = "model.tflite", .fingerprint = 7, .cycles = report.cycles}};
  return report;
}

}  // namespace tfmon::report
