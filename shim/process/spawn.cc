#include "shim/process/spawn.h"

#include <alloca.h>
#include <spawn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "hooks/heap/thread_state.h"
#include "shim/alloc/next_symbol.h"
#include "shim/output/process_tree.h"

namespace tfmon {
namespace {

using SpawnFunction = int (*)(pid_t*, const char*, const posix_spawn_file_actions_t*,
                              const posix_spawnattr_t*, char* const*, char* const*);

SpawnFunction g_posix_spawn = nullptr;
SpawnFunction g_posix_spawnp = nullptr;
FILE* (*g_popen)(const char*, const char*) = nullptr;
int (*g_system)(const char*) = nullptr;

template <class Function>
Function NextOf(Function& next) {
  const int error = errno;
  if (Load(next) == nullptr) FindNextSpawningFunctions();
  errno = error;
  return Load(next);
}

template <class... Arguments>
int Spawn(SpawnFunction& next, char* const* environment, Arguments... arguments) {
  if (const size_t pointers = PointersToAddRun(environment))
    environment = WithRun(environment, static_cast<char**>(alloca(pointers * sizeof(char*))));
  return NextOf(next)(arguments..., environment);
}

template <class Function, class... Arguments>
auto StartShell(Function& next, Arguments... arguments) {
  const int error = errno;
  ExportRun();
  errno = error;
  return NextOf(next)(arguments...);
}

}  // namespace

void FindNextSpawningFunctions() {
  FindNext(g_posix_spawn, "posix_spawn");
  FindNext(g_posix_spawnp, "posix_spawnp");
  FindNext(g_popen, "popen");
  FindNext(g_system, "system");
}

}  // namespace tfmon

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names.
extern "C" {

TFMON_EXPORT int posix_spawn(pid_t* child, const char* path,
                             const posix_spawn_file_actions_t* files,
                             const posix_spawnattr_t* attributes, char* const* words,
                             char* const* variables) {
  return tfmon::Spawn(tfmon::g_posix_spawn, variables, child, path, files, attributes, words);
}
TFMON_EXPORT int posix_spawnp(pid_t* child, const char* file,
                              const posix_spawn_file_actions_t* files,
                              const posix_spawnattr_t* attributes, char* const* words,
                              char* const* variables) {
  return tfmon::Spawn(tfmon::g_posix_spawnp, variables, child, file, files, attributes, words);
}
TFMON_EXPORT FILE* popen(const char* command, const char* mode) {
  return tfmon::StartShell(tfmon::g_popen, command, mode);
}
TFMON_EXPORT int system(const char* command) { return tfmon::StartShell(tfmon::g_system, command); }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
