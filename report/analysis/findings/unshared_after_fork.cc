// Memory that a forked process inherited, and that is now there twice.
#include <algorithm>

#include "report/model/report.h"
#include "report/strings/units.h"

namespace tfmon::report::findings::unshared_after_fork {
namespace {

constexpr int64_t kLeastBytes = 16'000'000;

// The fork itself is sound: a model that was loaded before it stays shared.
std::string AdviceFor(const Report& report) {
  return std::string(
             "Models that are loaded before the fork stay shared. Allocate "
             "after it whatever the parent or a worker goes on to change or free.") +
         (report.IsPython() ? " In Python, also call gc.freeze() just before the fork." : "");
}

std::vector<Finding> Find(const Report& report) {
  const int64_t bytes = report.kinship.unshared_bytes.value_or(0);
  // Any worker writes to some of its pages, such as those of its workspace.
  if (bytes < std::max(kLeastBytes, report.highest.rss_bytes.value_or(0) / 3)) return {};
  return {
      {.bytes = static_cast<double>(bytes),
       .owner = kApplicationOwner,
       .is_outside_tflite = true,
       .evidence = "It inherited " + FormatBytes(report.kinship.inherited_bytes) +
                   " at the fork. " + FormatBytes(bytes) +
                   " of that became private, as it or its parent wrote to or freed those pages.",
       .advice = AdviceFor(report)}};
}

}  // namespace

extern const FindingKind kKind{
    .key = "unshared_after_fork", .title = "No longer shared since the fork", .find = Find};

}  // namespace tfmon::report::findings::unshared_after_fork
