#include "shim/rss/surroundings.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "buffer/os/short_file.h"
#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

constexpr uint64_t kMillisecondNanoseconds = 1'000'000;
constexpr size_t kMostSharedFiles = 1 << 16;
constexpr int64_t kDiskBlockBytes = 512;

// In nanoseconds.
constexpr int64_t kSmallFileCost = 10'000;
constexpr int64_t kStatCost = 2000;
// A count of the shared files waits this many times its own cost.
constexpr uint64_t kWaitFactor = 200;

// The text is on the heap, because the host's stack may be tiny.
std::string ReadText(const std::string& path) {
  std::string text(4096, '\0');
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  text.resize(std::max<ssize_t>(read(file, text.data(), text.size()), 0));
  close(file);
  return text;
}

}  // namespace

void Surroundings::ReadCgroupIfDue(Process& process, uint64_t now, bool is_last,
                                   WorkBudget& budget) {
  if (!is_last && now < next_cgroup_reading_) return;
  ReadCgroup(process, budget);
  next_cgroup_reading_ = now + 15 * kMillisecondNanoseconds;
}

void Surroundings::ReadFiles(Process& process, uint64_t now, bool is_last, WorkBudget& budget) {
  tmpfs_writes_.Read(process, now);
  if (is_last) next_shared_file_.clear();
  if (!shared_files_.empty() && (is_last || now >= next_count_))
    CountSharedFiles(process, now, budget);
}

void Surroundings::ReadCgroup(Process& process, WorkBudget& budget) {
  if (!cgroup_) {
    const std::string membership = ReadText("/proc/self/cgroup");
    cgroup_ = FindCgroup(membership, "/sys/fs/cgroup");
    if (cgroup_->folder.empty()) return;
    budget.Charge(4 * kSmallFileCost);
    process.cgroup_folder.Set(g_recorder.catalog.InternName(cgroup_->folder));
    process.cgroup_limit_bytes.Set(CgroupLimitOf(membership, "/sys/fs/cgroup"));
  }
  if (cgroup_->folder.empty()) return;
  const int64_t bytes =
      std::strtoll(ReadShortFile<32>(cgroup_->usage_file.c_str()).data(), nullptr, 10);
  if (bytes <= process.cgroup_bytes.Get().value_or(0) + (1 << 20)) return;
  const std::string counters = ReadText(cgroup_->folder + "/memory.stat");
  const auto cache = NumberAfter(counters.c_str(), cgroup_->cache_key);
  budget.Charge(4 * kSmallFileCost, 4096);
  if (!cache) return;
  // The kernel's figure for the cache includes shared memory, which it cannot drop.
  const int64_t shared = NumberAfter(counters.c_str(), cgroup_->shared_memory_key).value_or(0);
  if (!process.first_cgroup_cache_bytes.Get())
    process.first_cgroup_cache_bytes.Set(*cache - shared);
  process.cgroup_cache_bytes.Set(*cache - shared);
  process.cgroup_shared_memory_bytes.Set(shared);
  process.cgroup_bytes.Set(bytes);
}

void Surroundings::OnSharedMapping(Process& process, int file, uint64_t now) {
  std::string path(PATH_MAX, '\0');
  path.resize(std::max<ssize_t>(
      readlink(("/proc/self/fd/" + std::to_string(file)).c_str(), path.data(), path.size()), 0));
  struct stat64 status{};
  if (!path.starts_with("/dev/shm/") || shared_files_.size() == kMostSharedFiles ||
      fstat64(file, &status) != 0 ||
      static_cast<uint64_t>(status.st_ctim.tv_sec) <
          process.started_unix_nanoseconds / 1'000'000'000) {
    return;
  }
  // The files before this one have been filled by now. Their end is not seen, so they are counted
  // whenever they may have grown by a fiftieth.
  if (uncounted_shared_bytes_ > process.highest_shared_file_bytes.Get().value_or(0) / 50) {
    WorkBudget budget = WorkBudget::ForStep();
    // The newest file is the one that was still empty when it was last seen.
    if (const auto newest = shared_files_.find(newest_shared_file_); newest != shared_files_.end())
      RecountSharedFile(newest);
    CountSharedFiles(process, now, budget);
  }
  newest_shared_file_ = path;
  if (shared_files_.emplace(newest_shared_file_, 0).second)
    uncounted_shared_bytes_ += status.st_size;
}

Surroundings::SharedFiles::iterator Surroundings::RecountSharedFile(SharedFiles::iterator file) {
  struct stat64 status{};
  const bool exists = stat64(file->first.c_str(), &status) == 0;
  const int64_t bytes = exists ? status.st_blocks * kDiskBlockBytes : 0;
  shared_bytes_ += bytes - std::exchange(file->second, bytes);
  return exists ? std::next(file) : shared_files_.erase(file);
}

void Surroundings::CountSharedFiles(Process& process, uint64_t now, WorkBudget& budget) {
  const int64_t spent_before = budget.spent_nanoseconds();
  auto file = shared_files_.lower_bound(next_shared_file_);
  for (; file != shared_files_.end() && !budget.IsSpent(); budget.Charge(kStatCost))
    file = RecountSharedFile(file);
  next_shared_file_ = file != shared_files_.end() ? file->first : "";
  process.shared_file_bytes.Set(shared_bytes_);
  process.highest_shared_file_bytes.Raise(shared_bytes_);
  uncounted_shared_bytes_ = 0;
  next_count_ = now + kWaitFactor * (budget.spent_nanoseconds() - spent_before);
}

}  // namespace tfmon
