#include "shim/rss/tmpfs_writes.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>

#include "buffer/file/file_io.h"
#include "buffer/os/short_file.h"
#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

// The mounts are listed in one of the host's calls.
constexpr size_t kMostMounts = 16;
constexpr size_t kMostBytesOfMounts = 16 << 10;
// Less is lost in the rounding to pages.
constexpr int64_t kLeastWrittenBytes = 64 << 10;
// The kernel visits each thread to sum the counters, so a process with many is read less often.
constexpr int64_t kManyThreads = 100;
constexpr uint64_t kWaitNanosecondsForAThread = 100'000;

// What has gone to pipes, sockets, devices and tmpfs files. None without the kernel's accounting.
std::optional<int64_t> BytesWrittenToNoDisk() {
  const auto text = ReadShortFile<256>("/proc/self/io");
  const std::optional<int64_t> all = NumberAfter(text.data(), "\nwchar:");
  if (!all) return std::nullopt;
  return *all - NumberAfter(text.data(), "\nwrite_bytes:").value_or(0);
}

}  // namespace

// A line is a device, a folder, a type and options. A folder whose name needs escapes is left out.
void TmpfsWrites::ListMounts() {
  std::string text(kMostBytesOfMounts, '\0');
  const File file("/proc/self/mounts", O_RDONLY);
  size_t size = 0;
  for (ssize_t got = 1; got > 0; size += std::max<ssize_t>(got, 0))
    got = read(file.number(), &text[size], text.size() - size);
  text.resize(size);
  for (size_t end = 0; mounts_.size() < kMostMounts; ++end) {
    end = text.find(" tmpfs rw", end);
    if (end == std::string::npos) return;
    const size_t begin = text.rfind(' ', end - 1) + 1;
    Mount mount{text.substr(begin, end - begin)};
    // Containers hide parts of these two under a tmpfs.
    if (mount.folder.starts_with("/proc/") || mount.folder.starts_with("/sys/")) continue;
    mount.used_bytes = UsedBytesOf(mount);
    mounts_.push_back(std::move(mount));
  }
}

// tfmon's own live file is left out.
int64_t TmpfsWrites::UsedBytesOf(const Mount& mount) {
  const DiskSpace space = SpaceAt(mount.folder.c_str());
  if (!space.is_tmpfs) return 0;
  const Lock lock(g_recorder.storage.mutex());
  const LiveFile& live = g_recorder.storage.live_file();
  const bool has_live_file =
      live.HasName() && std::string_view(live.path()).starts_with(mount.folder);
  return static_cast<int64_t>(space.used_bytes - (has_live_file ? live.reserved_bytes() : 0));
}

void TmpfsWrites::PaceBy(int64_t threads) {
  wait_nanoseconds_ = threads > kManyThreads ? threads * kWaitNanosecondsForAThread : 0;
}

void TmpfsWrites::Read(Process& process, uint64_t now) {
  if (now < next_reading_) return;
  next_reading_ = now + wait_nanoseconds_;
  const std::optional<int64_t> total = BytesWrittenToNoDisk();
  if (!total) {
    next_reading_ = UINT64_MAX;
    return;
  }
  if (!written_at_look_) ListMounts();
  written_at_look_ = std::min(*total, written_at_look_.value_or(*total));
  int64_t written = *total - *written_at_look_;
  const bool has_written = written >= kLeastWrittenBytes;
  if (has_written) written_at_look_ = total;

  int64_t sum = 0;
  const Mount* fullest = nullptr;
  for (Mount& mount : mounts_) {
    if (!has_written && mount.written_bytes == 0) continue;
    const int64_t growth = UsedBytesOf(mount) - mount.used_bytes;
    if (growth < 0) {
      mount.written_bytes = std::max<int64_t>(mount.written_bytes + growth, 0);
    } else if (has_written && growth >= written / 4 && growth <= 2 * written) {
      // One tmpfs can be mounted in several places, so the same writes serve only once.
      mount.written_bytes += growth;
      written = 0;
    }
    if (growth < 0 || has_written) mount.used_bytes += growth;
    sum += mount.written_bytes;
    if (fullest == nullptr || mount.written_bytes > fullest->written_bytes) fullest = &mount;
  }
  if (fullest == nullptr) return;
  process.written_tmpfs_bytes.Set(sum);
  process.highest_written_tmpfs_bytes.Raise(sum);
  if (sum != 0) process.tmpfs_folder.Set(g_recorder.catalog.InternName(fullest->folder));
}

}  // namespace tfmon
