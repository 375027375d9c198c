// How a run used each of its models: what a remedy could save on it, and what code can load it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report::advice {

struct ModelUsage {
  int index = 0;
  const ModelInfo* info = nullptr;
  Api api = Api::kUnknown;
  std::span<const LayerInfo> layers;  // Of one interpreter.

  // These are of the breakdown's moment.
  double interpreters = 1;     // That held its weights, going by the packed ones that are resident.
  int64_t packed_bytes = 0;    // Of all those interpreters.
  int64_t resident_bytes = 0;  // Of its file's mappings. Models in one file have equal shares.

  bool needs_own_kernels = false;  // It has a custom op, or another delegate than XNNPACK.
  bool has_varying_shapes = false;
  bool preserves_tensors = false;

  bool Has(RuntimeFeature feature) const { return (info->setup.features & feature) != 0; }
  bool Has(ModelFileFlag flag) const { return (info->setup.file & flag) != 0; }
  bool IsInBuffer() const { return info->path.empty(); }
  // Whether code that loads it anew, from a file and with the stock kernels, gives the same model.
  bool CanBeReloaded() const;

  template <class BytesOf>
  int64_t Sum(BytesOf bytes_of) const {
    int64_t sum = 0;
    for (const LayerInfo& layer : layers) sum += bytes_of(layer);
    return sum;
  }
  template <class BytesOf>
  int64_t SumInAllInterpreters(BytesOf bytes_of) const {
    return ClampedBytes(static_cast<double>(Sum(bytes_of)) * interpreters);
  }

  // A damaged capture can hold any figure, and sums of these must not overflow.
  static int64_t ClampedBytes(double bytes);
};

using Models = std::vector<const ModelUsage*>;

// In the order of the report's models. The report must outlive the result.
std::vector<ModelUsage> UsagesOf(const Report& report, const RssBreakdown& breakdown);

// Whether XNNPACK can move the layer's indirection buffer into its workspace.
bool HasMovableIndirection(const LayerInfo& layer);
bool IsPythonPackage(Api api);

}  // namespace tfmon::report::advice
