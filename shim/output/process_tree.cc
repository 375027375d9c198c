#include "shim/output/process_tree.h"

#include <unistd.h>

#include <charconv>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "buffer/os/process_maps.h"
#include "buffer/os/short_file.h"
#include "report/engine.h"

namespace tfmon {
namespace {

// Set before there is a second thread.
std::string* g_library_name = nullptr;
bool g_is_descendant = false;

std::string FileOf(pid_t process, const char* name) {
  return "/proc/" + std::to_string(process) + name;
}

struct Monitored {
  bool is_monitored = false;
  std::string capture;  // Empty if it has none.
};

Monitored LookInto(pid_t process) {
  Monitored found;
  if (process <= 0 || process == getpid() || g_library_name == nullptr) return found;
  ForEachRegion(FileOf(process, "/maps").c_str(), [&](const Region& region) {
    found.is_monitored =
        found.is_monitored || report::BaseName(region.name).starts_with(*g_library_name);
    if (region.name.ends_with(".tfmon")) found.capture = region.name;
  });
  return found;
}

struct Lineage {
  pid_t parent = 0;
  pid_t group = 0;
  pid_t session = 0;
  pid_t self = 0;  // As /proc has it, which may be of another namespace.
  int64_t start = 0;
};

Lineage ReadLineage(const char* path) {
  constexpr int kFieldsFromSessionToStart = 16;
  auto text = ReadShortFile<512>(path);
  char* next = std::strrchr(text.data(), ')');
  if (next == nullptr || std::strlen(next) < std::strlen(") S 1")) return {};
  next += std::strlen(") S ");
  const auto pid = [&] { return static_cast<pid_t>(std::strtol(next, &next, 10)); };
  Lineage lineage{pid(), pid(), pid(), static_cast<pid_t>(std::strtol(text.data(), nullptr, 10))};
  for (int field = 0; field < kFieldsFromSessionToStart; ++field)
    lineage.start = std::strtoll(next, &next, 10);
  return lineage;
}

Lineage LineageOf(pid_t process) { return ReadLineage(FileOf(process, "/stat").c_str()); }

// Whoever starts a program shares its session with it, or gives it a new one. An orphan's new
// parent has done neither. If they share it all the same, as in a container, the orphan is in the
// process group of an ancestor that is monitored or gone.
bool IsOrphan(const Lineage& own) {
  const Lineage parent = LineageOf(own.parent);
  if (parent.self == 0 || own.session == own.self) return false;
  // 0 is a leader in another namespace, or qemu-user's stand-in.
  if (own.session != 0 && own.session != parent.session) return true;
  if (own.parent != 1 || own.group == 0 || own.group == own.self || own.group == parent.group)
    return false;
  return LineageOf(own.group).self == 0 || LookInto(own.group).is_monitored;
}

// Other orphans look just like a service. So a helper tells the program that it executes, by adding
// a nanosecond to its timer slack, which that takes off again before main. Unlike a variable or a
// descriptor, this leaves nothing for the program to see.
constexpr int64_t kSlackUnit = 1000;

// Each thread has its own slack, but /proc/self has the first thread's and /proc/thread-self has no
// such file. That link ends with the number of a folder that has.
std::array<char, 48> SlackFileOfThread() {
  std::array<char, 32> link{};
  std::array<char, 48> path{"/proc/self/timerslack_ns"};
  if (getpid() != syscall(SYS_gettid) &&
      readlink("/proc/thread-self", link.data(), link.size() - 1) > 0) {
    std::snprintf(path.data(), path.size(), "/proc%.12s/timerslack_ns",
                  std::strrchr(link.data(), '/'));
  }
  return path;
}

bool ShiftSlack(int64_t from_remainder, int64_t by) {
  const auto path = SlackFileOfThread();
  const int64_t slack = std::strtoll(ReadShortFile<24>(path.data()).data(), nullptr, 10);
  if (slack < kSlackUnit || slack % kSlackUnit != from_remainder) return false;
  const auto file = syscall(SYS_openat, AT_FDCWD, path.data(), O_WRONLY | O_CLOEXEC);
  if (file < 0) return false;
  std::array<char, 24> text{};
  const char* end = std::to_chars(text.data(), text.data() + text.size(), slack + by).ptr;
  const bool is_written = syscall(SYS_write, file, text.data(), end - text.data()) > 0;
  syscall(SYS_close, file);
  return is_written;
}

// Only a capture that has this library's own layout, and that process's pid, is written to.
template <class Value>
void Introduce(const std::string& capture, pid_t ancestor, size_t offset, size_t field_to_set,
               Value own) {
  const int file = open(capture.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return;
  uint32_t pid = 0;
  OptionalInt root{};
  const auto read_at = [&](size_t field, auto& value) {
    return pread64(file, &value, sizeof value, static_cast<off64_t>(offset + field)) ==
           sizeof value;
  };
  if (read_at(offsetof(Process, pid), pid) && pid == static_cast<uint32_t>(ancestor) &&
      read_at(offsetof(Process, root_pid), root) && root.Get() > 0 && root.Get() <= INT32_MAX) {
    [[maybe_unused]] const ssize_t written =
        pwrite64(file, &own, sizeof own, static_cast<off64_t>(offset + field_to_set));
  }
  close(file);
}

// Returns the first of the monitored ancestors, or this process.
template <class Value>
pid_t IntroduceToAncestors(size_t offset, size_t field_to_set, Value value) {
  constexpr int kMostAncestors = 16;
  pid_t root = getpid();
  for (int depth = 0; depth < kMostAncestors; ++depth) {
    const pid_t parent = LineageOf(root).parent;
    const Monitored ancestor = LookInto(parent);
    if (!ancestor.is_monitored) break;
    if (!ancestor.capture.empty()) Introduce(ancestor.capture, parent, offset, field_to_set, value);
    root = parent;
  }
  return root;
}

}  // namespace

bool IsDescendantOfMonitoredProcess(std::string library) {
  // The maps name the file itself, not a link to it.
  std::string target(PATH_MAX, '\0');
  if (realpath(library.c_str(), target.data()) != nullptr)
    library = target.substr(0, target.find('\0'));
  library = report::BaseName(library);
  if (library.empty()) return false;
  g_library_name = new std::string(library);
  const Lineage own = ReadLineage("/proc/self/stat");
  g_is_descendant =
      UnmarkHelper() || LookInto(getppid()).is_monitored || (own.self == getpid() && IsOrphan(own));
  return g_is_descendant;
}

bool IsHelper(const Process& process) {
  return g_is_descendant || process.forked_from != 0 ||
         process.pid != static_cast<uint32_t>(getpid());
}

bool MarkHelper(char* const* environment) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    if (entry.starts_with("LD_PRELOAD=") && entry.find("libtfmon") != std::string_view::npos)
      return ShiftSlack(0, 1);
  }
  return false;
}

bool UnmarkHelper() { return ShiftSlack(1, -1); }

void JoinRun(Process& process, size_t offset_in_capture) {
  process.parent_pid.Set(getppid());
  OptionalInt own{};
  own.Set(getpid());
  const pid_t root =
      g_is_descendant || process.forked_from != 0
          ? IntroduceToAncestors(offset_in_capture, offsetof(Process, worker_pid), own)
          : getpid();
  // A fork has its parent's, which holds even if that has ended.
  if (process.root_pid.Get()) return;
  const int64_t start = LineageOf(root).start;
  if (start == 0) return;
  process.root_pid.Set(root);
  process.root_start.Set(start);
}

void TellAncestorsOfSpare(size_t offset_in_capture) {
  IntroduceToAncestors(offset_in_capture, offsetof(Process, may_have_spares), uint16_t{1});
}

}  // namespace tfmon
