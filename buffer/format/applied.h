// The remedies that the library can apply by itself, and what can keep it from doing so.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tfmon {

enum ApplyKey : uint32_t {
  kFileBackedWeights = 1 << 0,
  kDropModelPages = 1 << 1,
  kTrimAllocator = 1 << 2,
};
using ApplyKeys = uint32_t;
// In the order of their bits.
inline constexpr std::array<std::string_view, 3> kApplyKeyNames = {
    "file_backed_weights", "drop_model_pages", "trim_allocator"};
inline constexpr ApplyKeys kAllApplyKeys = (1U << kApplyKeyNames.size()) - 1;

// Add at the end. The texts are in report/analysis/applied.cc.
enum class Obstacle : uint32_t {
  kUnknownAllocator,
  kNoXnnpack,
  kCheckedCalls,
  kMemoryLocked,
  kNoCacheGiven,
  kCacheUnopened,
  kCacheNotPrivate,
  kCacheInMemory,
  kCacheOnNetwork,
  kCacheUnwritten,
  kCacheAtLimit,
  kMappingRefused,
  kModelAmongBlocks,
  kModelPagesKept,
};
inline constexpr size_t kObstacleCount = 14;

// What a file of the cache holds. Invokes read packed weights. Packing reads its sources, which are
// dense copies of weights and models on the heap, and invokes hardly do.
enum class WeightKind : uint8_t { kPacked, kSource };
inline constexpr std::array<std::string_view, 2> kWeightFileSuffixes = {".packed-weights",
                                                                        ".source-weights"};

// A smaller block is not worth a file. With pages over 8 KiB, the least is four pages.
inline constexpr size_t kLeastBackedBytes = 32 << 10;

}  // namespace tfmon
