#include "hooks/inspect/target/process.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "buffer/os/process_maps.h"
#include "buffer/os/short_file.h"
#include "buffer/os/time.h"

namespace tfmon::inspect {
namespace {

// The bits of an entry of pagemap.
constexpr uint64_t kIsPresent = uint64_t{1} << 63;
constexpr uint64_t kIsSwapped = uint64_t{1} << 62;
constexpr uint64_t kIsOfFile = uint64_t{1} << 61;
constexpr uint64_t kIsExclusive = uint64_t{1} << 56;

std::string ContentsOf(const std::string& path) {
  std::string contents;
  const File file(path.c_str(), O_RDONLY);
  std::array<char, 4096> piece{};
  for (ssize_t bytes = 0; (bytes = read(file.number(), piece.data(), piece.size())) > 0;)
    contents.append(piece.data(), bytes);
  return contents;
}

// The kernel's rules are those of ptrace, although nothing is traced.
std::string HowToGetPermission(const std::string& folder) {
  const auto scope = NumberAfter(ContentsOf("/proc/sys/kernel/yama/ptrace_scope").c_str(), "");
  if (scope == 3)
    return "kernel.yama.ptrace_scope is 3, which forbids that until the next boot with a lower one";
  if (geteuid() == 0) {
    return "root lacks CAP_SYS_PTRACE here, or a security module forbids it; start a container "
           "with --cap-add SYS_PTRACE, or run tfmon on its host";
  }
  const std::string sudo = "run tfmon with sudo, which gives it CAP_SYS_PTRACE";
  if (NumberAfter(ContentsOf(folder + "/status").c_str(), "\nUid:") != geteuid())
    return "it is another user's; " + sudo;
  // The kernel gives root the files of a process that is not dumpable.
  if (Stat status{}; stat64((folder + "/mem").c_str(), &status) == 0 && status.st_uid == 0)
    return "it is not dumpable, as after a change of user; " + sudo;
  if (scope == 1 || scope == 2) {
    return "kernel.yama.ptrace_scope is " + std::to_string(*scope) + "; " + sudo +
           ", or run 'sudo sysctl kernel.yama.ptrace_scope=0'";
  }
  return "it has another group or more capabilities, or a security module forbids it; " + sudo;
}

class RunningProcess final : public Target {
 public:
  explicit RunningProcess(int pid)
      : name_("process " + std::to_string(pid)), folder_("/proc/" + std::to_string(pid)) {
    memory_ = OpenOrThrow("/mem");
    pagemap_ = OpenOrThrow("/pagemap");
    Identify(pid);
    ListRegions();
  }

  std::string PathOf(const TargetRegion& region) const override {
    // This link also leads to a deleted file, but only the privileged may follow it.
    std::array<char, 64> link{};
    snprintf(link.data(), link.size(), "/map_files/%llx-%llx",
             static_cast<unsigned long long>(region.range.begin),
             static_cast<unsigned long long>(region.range.end));
    if (std::string path = folder_ + link.data(); access(path.c_str(), R_OK) == 0) return path;
    if (region.name.ends_with(" (deleted)")) return {};
    return identity_.root + UnescapeMapsPath(region.name);
  }

  std::optional<uint64_t> PresentEndOfHeap(uint64_t begin) const override {
    std::optional<uint64_t> end;
    ForEachRegion((folder_ + "/maps").c_str(), [&](const Region& region) {
      if (region.name == "[heap]" && (end || region.range.Contains(begin))) end = region.range.end;
    });
    return end;
  }

  // After an exit or an exec, the open files give nothing.
  void CheckPresent() const override {
    if (uint64_t entry = 0; !pagemap_.Read(&entry, sizeof entry, 0))
      throw TargetError(name_ + " ended while it was being read");
  }

 private:
  File OpenOrThrow(const char* file_name) const {
    File file((folder_ + file_name).c_str(), O_RDONLY);
    const int error = errno;
    if (file.IsOpen()) return file;
    if (error == EACCES || error == EPERM)
      throw TargetError("no permission to read " + name_ + ": " + HowToGetPermission(folder_));
    if (error == ESRCH)
      throw TargetError(name_ + " has no memory: it has ended, or is the kernel's");
    if (access(folder_.c_str(), F_OK) != 0) throw TargetError("there is no " + name_);
    throw TargetError("cannot open " + folder_ + file_name + ": " + std::strerror(error));
  }

  void Identify(int pid) {
    identity_.pid = pid;
    identity_.unix_nanoseconds = UnixNanoseconds();
    identity_.program = ContentsOf(folder_ + "/comm");
    if (!identity_.program.empty()) identity_.program.pop_back();
    std::string& command = identity_.command_line = ContentsOf(folder_ + "/cmdline");
    command.erase(command.find_last_not_of('\0') + 1);
    std::ranges::replace(command, '\0', ' ');
    identity_.root = folder_ + "/root";
    identity_.environment = ContentsOf(folder_ + "/environ");
    identity_.user = NumberAfter(ContentsOf(folder_ + "/status").c_str(), "\nUid:").value_or(-1);
    // The vector's types are small numbers, so 32-bit entries show in the upper halves.
    const std::string vector = ContentsOf(folder_ + "/auxv");
    identity_.word_bytes = sizeof(uint64_t);
    for (size_t index = 0; index < vector.size() / sizeof(uint64_t); index += 2) {
      const uint64_t type = WordAt(vector, index, sizeof(uint64_t));
      if (type > UINT32_MAX) identity_.word_bytes = sizeof(uint32_t);
    }
    ReadAuxiliaryVector(vector);
  }

  void ListRegions() {
    KernelFigures figures{
        ReadProcessSize((folder_ + "/status").c_str(), (folder_ + "/statm").c_str())};
    ForEachRegion((folder_ + "/smaps").c_str(), [&](const Region& listed) {
      // The kernel gives a region again if it has grown between two reads.
      const uint64_t lowest = regions_.empty() ? 0 : regions_.back().range.end;
      if (listed.range.begin < lowest || listed.name == "[vsyscall]") return;
      regions_.push_back({.range = {listed.range.begin, listed.range.end},
                          .is_accessible = listed.is_accessible,
                          .is_writable = listed.is_writable,
                          .is_shared = listed.is_shared,
                          .name = listed.name,
                          .file_offset = listed.file_offset,
                          .resident_bytes = listed.resident_bytes,
                          .anonymous_bytes = listed.anonymous_bytes});
      figures.proportional_bytes += listed.proportional_bytes;
      figures.private_bytes += listed.resident_bytes - listed.shared_bytes;
      if (listed.anonymous_bytes != 0) FindResidentPages(regions_.back());
    });
    if (regions_.empty())
      throw TargetError(name_ + " has no memory: it has ended, or is the kernel's");
    kernel_figures_ = figures;
  }

  // pagemap shows the zero page, which is in no RSS, as it shows a page that a fork shares. So such
  // pages count only as far as the region's exclusive ones fall short of the figure in smaps.
  void FindResidentPages(TargetRegion& region) {
    constexpr uint64_t kLeastSparseBytes = uint64_t{1} << 30;
    const uint64_t page_bytes = identity_.page_bytes;
    std::vector<std::pair<Range, bool>> runs;  // The flag says that a run is exclusive.
    int64_t shared_left = region.anonymous_bytes;
    std::vector<uint64_t> buffer(std::min<uint64_t>(region.range.size() / page_bytes, 8192));
    for (uint64_t page = region.range.begin; page < region.range.end;) {
      // Runtimes reserve terabytes, of which the rest need not be read once all pages are found.
      if (shared_left <= 0 && region.range.end - page > kLeastSparseBytes) break;
      const std::span<const uint64_t> entries = EntriesOf({page, region.range.end}, buffer);
      if (entries.empty()) break;
      for (const uint64_t entry : entries) {
        const Range range{page, page + page_bytes};
        page = range.end;
        if ((entry & (kIsPresent | kIsOfFile)) != kIsPresent) continue;
        const bool is_exclusive = (entry & kIsExclusive) != 0;
        if (is_exclusive) shared_left -= range.size();
        if (runs.empty() || runs.back().first.end != range.begin ||
            runs.back().second != is_exclusive)
          runs.emplace_back(range, is_exclusive);
        runs.back().first.end = range.end;
      }
    }
    for (auto [range, is_exclusive] : runs) {
      if (!is_exclusive) {
        range.end = range.begin + std::clamp<int64_t>(shared_left, 0, range.size());
        shared_left -= range.size();
      }
      resident_.Append(range);
    }
    const int64_t found = resident_.BytesIn(region.range);
    region.resident_bytes += found - std::exchange(region.anonymous_bytes, found);
  }

  // Gives those of the range's first pages, or none if the process has ended.
  std::span<const uint64_t> EntriesOf(Range range, std::span<uint64_t> buffer) const {
    const uint64_t first = range.begin / identity_.page_bytes;
    const uint64_t count = (range.end - 1) / identity_.page_bytes + 1 - first;
    buffer = buffer.first(std::min<uint64_t>(count, buffer.size()));
    if (!pagemap_.Read(buffer.data(), buffer.size_bytes(), first * sizeof(uint64_t))) return {};
    return buffer;
  }

  Stretch ReadStored(Range range, std::byte* out) const override {
    if (!resident_.Covers(range)) {
      std::array<uint64_t, 128> buffer{};
      const std::span<const uint64_t> entries = EntriesOf(range, buffer);
      if (entries.empty()) return {};
      const auto is_held = [](uint64_t entry) { return (entry & (kIsPresent | kIsSwapped)) != 0; };
      const auto other = std::ranges::find(entries, !is_held(entries[0]), is_held);
      const uint64_t end_page = range.begin / identity_.page_bytes + (other - entries.begin());
      range.end = std::min(range.end, end_page * identity_.page_bytes);
      if (!is_held(entries[0])) return {range.end - range.begin, false};
      // Reading a device's memory can have an effect.
      const TargetRegion* region = RegionAt(range.begin);
      if (region != nullptr && region->IsFile() && region->name.starts_with("/dev/") &&
          !region->name.starts_with("/dev/shm/"))
        return {};
    }
    return {memory_.Read(out, range.size(), range.begin) ? range.end - range.begin : 0, true};
  }

  std::string name_;
  std::string folder_;
  File memory_;
  File pagemap_;
};

}  // namespace

std::unique_ptr<Target> OpenProcess(int pid) { return std::make_unique<RunningProcess>(pid); }

}  // namespace tfmon::inspect
