#include "report/read/capture_head.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "buffer/format/table_list.h"
#include "buffer/os/process_maps.h"
#include "report/model/names.h"
#include "report/read/guest_files.h"

namespace tfmon::report {
namespace {

CaptureHead HeadOf(const Process& process, bool is_sealed) {
  return {.pid = process.pid,
          .started_unix_nanoseconds = process.started_unix_nanoseconds,
          .is_sealed = is_sealed,
          .has_ended = process.has_exited != 0 || process.was_sealed_after_death != 0,
          .has_ended_well = process.has_exited != 0 && process.exit_status.Get().value_or(0) == 0};
}

// On overlayfs a mapping holds no lock.
bool MayBeMapped(std::string_view name, uint32_t pid) {
  const std::vector<std::string> processes = NamesIn("/proc");
  return processes.size() <= 2 ||
         std::any_of(processes.begin(), processes.end(), [&](const std::string& process) {
           if (process[0] < '0' || process[0] > '9') return false;
           bool is_mapped = false;
           const bool is_read =
               ForEachRegion(("/proc/" + process + "/maps").c_str(), [&](const Region& region) {
                 is_mapped = is_mapped || BaseName(region.name) == name;
               });
           return is_mapped || (!is_read && errno == EACCES && process == std::to_string(pid));
         });
}

}  // namespace

std::optional<CaptureHead> ReadHead(const std::string& path) {
  if (struct stat64 status{}; lstat64(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return std::nullopt;
  const GuestFile file(path);
  Preamble preamble{};
  if (!file.Read(&preamble, sizeof preamble, 0)) return std::nullopt;
  if (preamble.magic == kSpareMagic) return CaptureHead{.is_spare = true};
  if (preamble.magic != kMagic || preamble.format_version > kFormatVersion) return std::nullopt;
  if (preamble.format_version < 3) return std::nullopt;
  // The library puts the process first.
  TableEntry entry{};
  const auto process = std::make_unique<Process>();
  if (!file.Read(&entry, sizeof entry, preamble.directory_offset) ||
      entry.name != SpecOf(Table::kProcess).name ||
      !file.Read(process.get(), std::min<size_t>(entry.item_bytes, sizeof(Process)),
                 entry.chunk_offsets[0]))
    return std::nullopt;
  return HeadOf(*process, preamble.is_sealed != 0);
}

bool MayBeRunning(const std::string& path, const CaptureHead& head) {
  // A process that has no mapped file writes sealed copies as it goes.
  if (head.is_sealed) {
    struct stat64 status{};
    return !head.has_ended && head.pid != static_cast<uint32_t>(getpid()) &&
           stat64(("/proc/" + std::to_string(head.pid)).c_str(), &status) == 0;
  }
  const GuestFile file(path);
  struct statfs64 disk{};
  if (flock(file.number(), LOCK_SH | LOCK_NB) != 0 || fstatfs64(file.number(), &disk) != 0)
    return true;
  return disk.f_type == OVERLAYFS_SUPER_MAGIC && MayBeMapped(BaseName(path), head.pid);
}

}  // namespace tfmon::report
