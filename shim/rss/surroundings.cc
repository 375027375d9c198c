#include "shim/rss/surroundings.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "buffer/os/process_maps.h"
#include "buffer/os/short_file.h"
#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

constexpr uint64_t kMillisecondNanoseconds = 1'000'000;
constexpr size_t kMostSharedFiles = 1 << 16;
constexpr int64_t kDiskBlockBytes = 512;

// A reading waits this many times its own cost.
uint64_t NextAfter(uint64_t start, uint64_t least_wait) {
  constexpr uint64_t kCostFactor = 200;
  const uint64_t end = MonotonicNanoseconds();
  return end + std::max(least_wait, kCostFactor * (end - start));
}

// A program that is ending writes to much of what it inherited, as Python does to every object. It
// does so only for a moment, which says nothing of what its workers share.
bool IsAtWork(Moment moment) {
  return moment != Moment::kExit && moment != Moment::kInterpreterEnding &&
         moment != Moment::kLargeFree;
}

// On the heap: the host's stack may be tiny.
std::string ReadText(const std::string& path) {
  std::string text(4096, '\0');
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  text.resize(std::max<ssize_t>(read(file, text.data(), text.size()), 0));
  close(file);
  return text;
}

}  // namespace

void Surroundings::Look(Process& process, const ProcessSize& size, uint64_t now, Moment moment) {
  const bool is_last = moment == Moment::kExit;
  if (is_last || now >= next_cgroup_look_) {
    LookAtCgroup(process);
    next_cgroup_look_ = now + 15 * kMillisecondNanoseconds;
  }
  if (!shared_files_.empty() && (is_last || now >= next_count_)) CountSharedFiles(process, now);
  if (process.inherited_bytes.Get() && IsAtWork(moment) && now >= next_rollup_)
    LookAtInheritance(process, size, now);
}

void Surroundings::LookAtCgroup(Process& process) {
  if (!cgroup_) {
    const std::string membership = ReadText("/proc/self/cgroup");
    cgroup_ = FindCgroup(membership, "/sys/fs/cgroup");
    if (cgroup_->folder.empty()) return;
    process.cgroup_folder.Set(g_recorder.catalog.InternName(cgroup_->folder));
    process.cgroup_limit_bytes.Set(CgroupLimitOf(membership, "/sys/fs/cgroup"));
  }
  if (cgroup_->folder.empty()) return;
  const int64_t bytes =
      std::strtoll(ReadShortFile<32>(cgroup_->usage_file.c_str()).data(), nullptr, 10);
  if (bytes <= process.cgroup_bytes.Get().value_or(0) + (1 << 20)) return;
  const auto cache =
      NumberAfter(ReadText(cgroup_->folder + "/memory.stat").c_str(), cgroup_->cache_key);
  if (!cache) return;
  if (!process.first_cgroup_cache_bytes.Get()) process.first_cgroup_cache_bytes.Set(*cache);
  process.cgroup_cache_bytes.Set(*cache);
  process.cgroup_bytes.Set(bytes);
}

void Surroundings::OnSharedMapping(Process& process, int file, uint64_t now) {
  std::string path(PATH_MAX, '\0');
  path.resize(std::max<ssize_t>(
      readlink(("/proc/self/fd/" + std::to_string(file)).c_str(), path.data(), path.size()), 0));
  struct stat64 status {};
  if (!path.starts_with("/dev/shm/") || shared_files_.size() == kMostSharedFiles ||
      fstat64(file, &status) != 0 ||
      static_cast<uint64_t>(status.st_ctim.tv_sec) <
          process.started_unix_nanoseconds / 1'000'000'000) {
    return;
  }
  // The files before this one have been filled by now. Their end is not seen, so they are counted
  // whenever they may have grown by a fiftieth.
  if (uncounted_shared_bytes_ > process.highest_shared_file_bytes.Get().value_or(0) / 50)
    CountSharedFiles(process, now);
  if (shared_files_.emplace(path.c_str()).second) uncounted_shared_bytes_ += status.st_size;
}

void Surroundings::CountSharedFiles(Process& process, uint64_t now) {
  int64_t bytes = 0;
  std::erase_if(shared_files_, [&](const std::string& path) {
    struct stat64 status {};
    if (stat64(path.c_str(), &status) != 0) return true;
    bytes += status.st_blocks * kDiskBlockBytes;
    return false;
  });
  process.shared_file_bytes.Set(bytes);
  process.highest_shared_file_bytes.Raise(bytes);
  uncounted_shared_bytes_ = 0;
  next_count_ = NextAfter(now, 0);
}

// A page stops being shared when either side writes to it, which leaves this one's RSS as it was.
void Surroundings::LookAtInheritance(Process& process, const ProcessSize& size, uint64_t now) {
  // Once the parent is gone, the pages are private but no longer there twice.
  if (static_cast<uint32_t>(getppid()) != process.forked_from) return;
  ForEachRegion("/proc/self/smaps_rollup", [&](const Region& all) {
    const int64_t inherited =
        std::min(process.inherited_bytes.Get().value_or(0), size.anonymous_bytes);
    const int64_t still_shared =
        std::max<int64_t>(all.anonymous_bytes - all.private_dirty_bytes, 0);
    process.unshared_bytes.Raise(std::max<int64_t>(inherited - still_shared, 0));
  });
  next_rollup_ = NextAfter(now, 250 * kMillisecondNanoseconds);
}

}  // namespace tfmon
