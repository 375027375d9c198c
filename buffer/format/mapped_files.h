// Tells from a mapped file's name to which part of a breakdown its pages belong.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "buffer/format/applied.h"
#include "buffer/format/breakdown.h"

namespace tfmon {

// The kernel adds this mark to the name of a mapped file that has been deleted.
inline std::string_view WithoutDeletedMark(std::string_view path) {
  constexpr std::string_view kMark = " (deleted)";
  return path.ends_with(kMark) ? path.substr(0, path.size() - kMark.size()) : path;
}

inline std::optional<std::pair<Part, Detail>> UseOfMappedFile(std::string_view path) {
  if (path.ends_with(".tflite") || path.ends_with(".litertlm"))
    return {{Part::kModelMappings, Detail::kNone}};
  // LiteRT-LM maps its cache with a system call of its own.
  if (path.ends_with(".xnnpack_cache")) return {{Part::kDelegateSetup, Detail::kWeightCache}};
  for (const std::string_view suffix : kWeightFileSuffixes) {
    if (path.ends_with(suffix)) return {{Part::kDelegateSetup, Detail::kWeightCache}};
  }
  if (path.starts_with("/dev/shm/")) return {{Part::kOtherFiles, Detail::kSharedMemory}};
  return std::nullopt;
}

}  // namespace tfmon
