// The writer's mapping holds an exclusive flock. On overlayfs it cannot: the mapping keeps the
// underlying file, and the lock goes with the descriptor. So without a lock, look in /proc for the
// mapping itself. A pid alone proves nothing, since it is reused, and differs between namespaces.
#include "report/read/live_writer.h"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace tfmon::report {
namespace {

namespace fs = std::filesystem;

// A line of /proc/PID/maps. On overlayfs its device and inode need not be those that stat gives.
struct MapsLine {
  uintptr_t begin = 0;
  std::string permissions;
  std::string device;
  uint64_t inode = 0;
  std::string path;
};

MapsLine Parse(const std::string& text) {
  MapsLine line;
  std::string skipped;
  std::istringstream fields(text);
  fields >> std::hex >> line.begin >> skipped >> line.permissions >> skipped >> line.device >>
      std::dec >> line.inode >> std::ws;
  std::getline(fields, line.path);
  return line;
}

std::optional<MapsLine> OwnLine(const void* mapping) {
  std::ifstream maps("/proc/self/maps");
  for (std::string text; std::getline(maps, text);) {
    MapsLine line = Parse(text);
    if (line.begin == reinterpret_cast<uintptr_t>(mapping)) return line;
  }
  return std::nullopt;
}

std::vector<fs::path> NumberedFolders(const fs::path& parent) {
  std::vector<fs::path> folders;
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.find_first_not_of("0123456789") == std::string::npos) folders.push_back(*entry);
  }
  return folders;
}

// The pid that the process sees itself. NSpid ends with it, and follows Pid.
uint32_t InnermostPid(const fs::path& process) {
  uint32_t pid = 0;
  std::ifstream status(process / "status");
  for (std::string text; std::getline(status, text);) {
    if (!text.starts_with("Pid:") && !text.starts_with("NSpid:")) continue;
    std::istringstream(text.substr(text.rfind('\t') + 1)) >> pid;
  }
  return pid;
}

// The first bytes of a capture hold its pid and the time of its start, to the nanosecond.
bool BeginsAlike(const std::string& path, int file) {
  std::array<char, 80> ours{};
  std::array<char, 80> theirs{};
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) &&
         std::ifstream(path, std::ios::binary).read(theirs.data(), theirs.size()) &&
         pread(file, ours.data(), ours.size(), 0) == std::ssize(ours) && ours == theirs;
}

// Empty if this user may not look.
std::optional<bool> HasMapped(const fs::path& process, const MapsLine& own, int file) {
  // A thread that has ended shows no mappings, and the first may end before the others.
  for (const fs::path& thread : NumberedFolders(process / "task")) {
    std::ifstream maps(thread / "maps");
    if (!maps && (errno == EACCES || errno == EPERM)) return std::nullopt;
    bool has_any = false;
    for (std::string text; std::getline(maps, text); has_any = true) {
      if (text.find(" rw-s ") == std::string::npos) continue;
      const MapsLine line = Parse(text);
      if (line.inode != own.inode) continue;
      // The device differs if one of the two came through the overlay, and one from beneath it.
      if (line.device == own.device || BeginsAlike(thread.string() + "/root" + line.path, file)) {
        return true;
      }
    }
    if (has_any) break;
  }
  return false;
}

double Seconds(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

// Root in a container may not read the mappings of another user's process. Anyone may read its name
// and start, and a process that took the pid over started after the writer was last alive.
bool LooksLike(const fs::path& process, const Writer& writer) {
  constexpr size_t kNameBytes = 15;
  constexpr int kFieldsFromStateToStart = 19;
  std::string text;
  std::getline(std::ifstream(process / "stat"), text);
  const std::string name = " (" + std::string(writer.program.substr(0, kNameBytes)) + ") ";
  const size_t place = text.find(name);
  if (place == std::string::npos) return false;
  std::istringstream fields(text.substr(place + name.size()));
  if (fields.peek() == 'Z') return false;
  std::string skipped;
  for (int field = 0; field < kFieldsFromStateToStart; ++field) fields >> skipped;
  double ticks = 0;
  const double boot = Seconds(CLOCK_REALTIME) - Seconds(CLOCK_BOOTTIME);
  return fields >> ticks && boot + ticks / static_cast<double>(sysconf(_SC_CLK_TCK)) <=
                                static_cast<double>(writer.alive_unix_nanoseconds) / 1e9;
}

bool IsOnOverlay(int file) {
  struct statfs64 system{};
  return fstatfs64(file, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

}  // namespace

bool HasProcessLike(const Writer& writer) {
  return LooksLike("/proc/" + std::to_string(writer.pid), writer);
}

bool IsRunning(const Writer& writer, int file, const void* mapping) {
  if (flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) return true;
  flock(file, LOCK_UN);
  const std::optional<MapsLine> own = OwnLine(mapping);
  if (!own) return false;
  std::error_code ignored;
  const fs::path self = "/proc" / fs::read_symlink("/proc/self", ignored);
  const fs::path own_namespace = fs::read_symlink(self / "ns/pid", ignored);
  const bool is_own_proc = self.filename() == std::to_string(getpid());
  const auto look_into = [&](const fs::path& process) -> std::optional<bool> {
    if (process == self || InnermostPid(process) != writer.pid) return false;
    return HasMapped(process, *own, file);
  };
  const fs::path same_pid = "/proc/" + std::to_string(writer.pid);
  const std::optional<bool> is_writer = look_into(same_pid);
  if (is_writer ? *is_writer : IsOnOverlay(file) && LooksLike(same_pid, writer)) return true;
  for (const fs::path& process : NumberedFolders("/proc")) {
    // In this namespace it could only be the one above. A link is quicker to read than a status.
    if (is_own_proc && fs::read_symlink(process / "ns/pid", ignored) == own_namespace) continue;
    if (look_into(process).value_or(false)) return true;
  }
  return false;
}

}  // namespace tfmon::report
