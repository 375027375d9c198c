#include "shim/output/process_tree.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "buffer/os/pages.h"

namespace tfmon {
namespace {

// Set before there is a second thread.
constinit RunIdentity::Entry g_run_entry{};
constinit std::optional<RunIdentity> g_told_run;

// Returns the value if the entry is of that variable, and otherwise null.
const char* ValueIn(const char* entry, std::string_view variable) {
  const bool is_match =
      std::strncmp(entry, variable.data(), variable.size()) == 0 && entry[variable.size()] == '=';
  return is_match ? entry + variable.size() + 1 : nullptr;
}

}  // namespace

void RememberToldRun() {
  const char* text = secure_getenv(kRunVariable);
  g_told_run = text != nullptr ? RunIdentity::Parse(text) : std::nullopt;
  if (g_told_run) g_run_entry = g_told_run->AsEntry();
}

void SetRun(Process& process, const RunIdentity& run) {
  process.run_id.Set(run.id);
  process.root_pid.Set(run.root_pid);
  g_run_entry = run.AsEntry();
}

PlaceInRun JoinRun(Process& process) {
  const std::optional<RunIdentity> told = g_told_run;
  SetRun(process, told.value_or(RunIdentity{RunIdentity::IdAt(process.started_unix_nanoseconds),
                                            process.pid}));
  if (!told) return PlaceInRun::kUntold;
  return told->root_pid == process.pid ? PlaceInRun::kRoot : PlaceInRun::kDescendant;
}

size_t PointersToAddRun(char* const* environment) {
  if (environment == nullptr || g_run_entry[0] == '\0') return 0;
  bool is_preloaded = false;
  size_t count = 0;
  for (; environment[count] != nullptr; ++count) {
    if (ValueIn(environment[count], kRunVariable) != nullptr) return 0;
    const char* libraries = ValueIn(environment[count], "LD_PRELOAD");
    is_preloaded = is_preloaded || (libraries != nullptr && std::strstr(libraries, "libtfmon"));
  }
  return is_preloaded ? count + 2 : 0;
}

// The new entry comes first. Code that sets a process's title takes the last one to lie at the end
// of the stack.
char* const* WithRun(char* const* environment, char** room) {
  char** next = room;
  *next++ = g_run_entry.data();
  while ((*next++ = *environment++) != nullptr) continue;
  return room;
}

// Unlike setenv, this frees no array that another thread may be reading.
void ExportRun() {
  char* const* const environment = environ;
  const size_t pointers = PointersToAddRun(environment);
  void* const room = pointers != 0 ? MapOwnPages(pointers * sizeof(char*)) : nullptr;
  if (room == nullptr) return;
  WithRun(environment, static_cast<char**>(room));
  Store(environ, static_cast<char**>(room), __ATOMIC_RELEASE);
}

}  // namespace tfmon
