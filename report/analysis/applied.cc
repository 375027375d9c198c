#include "report/analysis/applied.h"

#include <array>

#include "buffer/file/file_io.h"

namespace tfmon::report {
namespace {

struct ObstacleText {
  const char* key;
  const char* cause;  // The error, if there is one, follows it.
  const char* advice;
};

constexpr std::array<ObstacleText, kObstacleCount> kObstacleTexts = {{
    {"apply_allocator", "No remedy was applied: the program is not on glibc's own allocator",
     "Run it without the other allocator, sanitizer or wrapper of malloc."},
    {"apply_no_xnnpack",
     "file_backed_weights and drop_model_pages were not applied: tfmon saw XNNPACK take no model",
     "They act on the weights that XNNPACK packs. Through the profiler hooks, they need "
     "--no-record."},
    {"apply_checked_calls",
     "No remedy was applied to a runtime that is built with control-flow integrity",
     "Build it without -fsanitize=cfi-icall."},
    {"apply_memory_locked", "No remedy was applied to a load: the process has locked memory",
     "Pages that the kernel can drop would bring back the page faults that locking prevents."},
    {"apply_no_cache", "file_backed_weights was not applied: no folder was given for its files",
     "Name one with --cache or TFMON_CACHE. The models' weights will be written there, decrypted."},
    {"apply_cache_unopened", "file_backed_weights was not applied: the cache cannot be opened",
     "Name a folder that this user can make or read."},
    {"apply_cache_not_private",
     "file_backed_weights was not applied: another user can write to the cache",
     "Its folder must be this user's or root's, and closed to others: chmod go-w."},
    {"apply_cache_in_memory",
     "file_backed_weights was not applied: the cache is on a tmpfs, whose pages stay in memory",
     "Put it on a disk."},
    {"apply_cache_on_network",
     "file_backed_weights was not applied: the cache is on a network file system",
     "Put it on a local disk."},
    {"apply_cache_unwritten", "Some weights stay in memory: their file could not be written",
     "Files that are already in the cache are still used."},
    {"apply_cache_at_limit", "Some weights stay in memory: the cache is at its size limit",
     "Raise --cache-limit or TFMON_CACHE_LIMIT."},
    {"apply_mapping_refused", "Some weights stay in memory: they could not be mapped",
     "tfmon maps at most 8,192 blocks, and needs address space for one more."},
    {"apply_model_in_heap",
     "A model's buffer stays in memory: it is not a block that glibc has mapped singly",
     "Load the model from its file, or set MALLOC_MMAP_THRESHOLD_=131072."},
    {"apply_model_pages_kept",
     "A model's pages were kept: its mapping may hold changes, or /proc could not be read",
     "Map the model read-only."},
}};
static_assert(kObstacleTexts.back().key != nullptr, "an Obstacle has no text");

}  // namespace

std::string TextOf(Obstacle obstacle, int error) {
  const ObstacleText& text = kObstacleTexts[static_cast<size_t>(obstacle)];
  std::string words = text.cause;
  if (error != 0) words.append(" (").append(DescribeError(error)).append(")");
  return words.append(". ").append(text.advice);
}

std::vector<std::pair<Obstacle, int>> ObstaclesOf(const Facts& facts) {
  const Applied& applied = facts.applied;
  const bool needs_xnnpack = (applied.keys & (kFileBackedWeights | kDropModelPages)) != 0;
  const bool may_have_loads = facts.ancestry.worker_pid != 0 || facts.ended == Ending::kRunning;
  if (needs_xnnpack && !applied.backed_bytes && applied.obstacles.empty() && !may_have_loads)
    return {{Obstacle::kNoXnnpack, 0}};
  return applied.obstacles;
}

void NoteUnappliedRemedies(Report& report) {
  for (const auto& [obstacle, error] : ObstaclesOf(report)) {
    report.notes.push_back(
        {kObstacleTexts[static_cast<size_t>(obstacle)].key, TextOf(obstacle, error)});
  }
}

}  // namespace tfmon::report
