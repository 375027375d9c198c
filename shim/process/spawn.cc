#include "shim/process/spawn.h"

#include <spawn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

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

// The child inherits the mark from the calling thread.
template <class Function, class... Arguments>
auto SpawnHelper(Function& next, char* const* environment, Arguments... arguments) {
  int error = errno;
  if (Load(next) == nullptr) FindNextSpawningFunctions();
  const bool is_marked = HasStarted() && MarkHelper(environment);
  errno = error;
  const auto result = Load(next)(arguments...);
  error = errno;
  if (is_marked) UnmarkHelper();
  errno = error;
  return result;
}

}  // namespace

void FindNextSpawningFunctions() {
  FindNext(g_posix_spawn, "posix_spawn");
  FindNext(g_posix_spawnp, "posix_spawnp");
  FindNext(g_popen, "popen");
}

}  // namespace tfmon

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names.
extern "C" {

TFMON_EXPORT int posix_spawn(pid_t* child, const char* path,
                             const posix_spawn_file_actions_t* files,
                             const posix_spawnattr_t* attributes, char* const* words,
                             char* const* variables) {
  return tfmon::SpawnHelper(tfmon::g_posix_spawn, variables, child, path, files, attributes, words,
                            variables);
}
TFMON_EXPORT int posix_spawnp(pid_t* child, const char* file,
                              const posix_spawn_file_actions_t* files,
                              const posix_spawnattr_t* attributes, char* const* words,
                              char* const* variables) {
  return tfmon::SpawnHelper(tfmon::g_posix_spawnp, variables, child, file, files, attributes, words,
                            variables);
}
TFMON_EXPORT FILE* popen(const char* command, const char* mode) {
  return tfmon::SpawnHelper(tfmon::g_popen, environ, command, mode);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
