// How a run used each of its models: what a remedy could save on it, and what code can load it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report::advice {

// A damaged capture can hold any figure, and sums of such figures must not overflow.
int64_t ClampedBytes(double bytes);
// `bytes` times a fraction, or 0 if the denominator is not positive.
int64_t Scaled(int64_t bytes, int64_t numerator, int64_t denominator);

struct ModelUsage {
  int index = 0;
  const ModelInfo* info = nullptr;
  Api api = Api::kUnknown;
  std::span<const LayerInfo> layers;  // Of one interpreter.

  // The next three are of the breakdown's moment.
  double interpreters = 1;     // Estimated from the packed weights that are resident.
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
};

using Models = std::vector<const ModelUsage*>;

template <class BytesOf>
int64_t SumOver(const Models& models, BytesOf bytes_of) {
  int64_t sum = 0;
  for (const ModelUsage* model : models) sum += std::invoke(bytes_of, *model);
  return sum;
}

template <class BytesOf>
int64_t InAllLayers(const Models& models, BytesOf bytes_of) {
  return SumOver(models, [&](const ModelUsage& one) { return one.SumInAllInterpreters(bytes_of); });
}

std::vector<int> IndicesOf(const Models& models);

// No remedy that saves less is offered.
inline constexpr int64_t kLeastSavedBytes = 1'000'000;
// A model that has less than this to give is not worth a change of its own.
inline constexpr int64_t kLeastBytesInAModel = 100'000;

// What each remedy works from. The facts and the breakdown must outlive it.
struct RunUsage {
  RunUsage(const Facts& of_run, const RssBreakdown& near_peak);
  RunUsage(const RunUsage&) = delete;
  RunUsage& operator=(const RunUsage&) = delete;

  int64_t ResidentIn(auto part_or_detail) const { return breakdown.ResidentIn(part_or_detail); }

  using BytesOf = std::function<int64_t(const ModelUsage&)>;
  using Predicate = std::function<bool(const ModelUsage&)>;
  // The models that a remedy works on, and that have enough to give.
  Models ModelsWhere(const BytesOf& bytes_of, const Predicate& works_on) const;
  // A remedy's code is for one API, so a program that uses several gets the one with most to give.
  Models ModelsOfOneApi(const BytesOf& bytes_of, const Predicate& works_on) const;

  const Facts& facts;
  const RssBreakdown& breakdown;
  std::vector<ModelUsage> usages;  // In the order of Facts::models.
  Models all;
};

// Whether XNNPACK can move the layer's indirection buffer into its workspace.
bool HasMovableIndirection(const LayerInfo& layer);
// Its packed weights, if they are large enough for file_backed_weights.
int64_t BackablePackedOf(const LayerInfo& layer);
bool IsPythonPackage(Api api);
bool IsLoadedFromPython(const Facts& facts, const ModelUsage& model);
bool IsOldXnnpack(const Facts& facts);

}  // namespace tfmon::report::advice
