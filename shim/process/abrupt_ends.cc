#include "shim/process/abrupt_ends.h"

#include <alloca.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstring>

#include "hooks/heap/thread_state.h"
#include "shim/alloc/fork.h"
#include "shim/alloc/next_symbol.h"
#include "shim/alloc/run_end.h"
#include "shim/output/process_tree.h"

namespace tfmon {
namespace {

using Words = char* const*;

void (*g_exit)(int) = nullptr;
int (*g_execve)(const char*, Words, Words) = nullptr;
int (*g_execvpe)(const char*, Words, Words) = nullptr;
int (*g_fexecve)(int, Words, Words) = nullptr;
int (*g_next_execveat)(int, const char*, Words, Words, int) = nullptr;
int (*g_daemon)(int, int) = nullptr;

struct ProgramAt {
  int folder;
  const char* path;
  int flags;
};

// glibc has the function only from 2.34 on.
int ExecuteAt(ProgramAt program, Words words, Words variables) {
  if (!HasStarted()) FindNextEndingFunctions();
  const auto next = Load(g_next_execveat);
  if (next != nullptr) return next(program.folder, program.path, words, variables, program.flags);
  errno = ENOSYS;
  return -1;
}
int (*g_execveat)(ProgramAt, Words, Words) = ExecuteAt;

// A shell tries each folder of PATH in turn.
bool IsMissing(const char* path) {
  struct stat64 status{};
  return stat64(path, &status) != 0 && errno == ENOENT && std::strchr(path, '/') != nullptr;
}
bool IsMissing(int /*file*/) { return false; }
bool IsMissing(ProgramAt /*program*/) { return false; }

// If it returns, the program goes on.
template <class Program>
int Replace(int (*&next)(Program, Words, Words), Program program, Words words, Words variables) {
  if (Load(next) == nullptr) FindNextEndingFunctions();
  if (const size_t pointers = PointersToAddRun(variables))
    variables = WithRun(variables, static_cast<char**>(alloca(pointers * sizeof(char*))));
  const bool is_recorded = RecordEnd(Exit::kExec, 0);
  if (is_recorded && !IsMissing(program)) SealAfter(Exit::kExec);
  const int result = Load(next)(program, words, variables);
  const int error = errno;
  if (is_recorded) TakeEndBack();
  errno = error;
  return result;
}

// Calls `execute` with the list as an array. The list goes on after its null pointer.
template <class Execute>
int WithArray(const char* first, va_list list, Execute execute) {
  va_list counted;
  va_copy(counted, list);
  size_t count = 1;
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  void* array = alloca(count * sizeof(char*));
  auto** words = static_cast<const char**>(array);
  words[0] = first;
  va_list rest;
  va_copy(rest, list);
  for (size_t index = 1; index < count; ++index) words[index] = va_arg(rest, char*);
  const int result = execute(static_cast<Words>(array), rest);
  va_end(rest);
  return result;
}

[[noreturn]] void EndNow(int status) {
  if (RecordEnd(Exit::kImmediate, status)) SealAfter(Exit::kImmediate);
  if (const auto next = Load(g_exit)) next(status);
  for (;;) syscall(SYS_exit_group, status);
}

int BecomeDaemon(int keeps_folder, int keeps_files) {
  if (Load(g_daemon) == nullptr) FindNextEndingFunctions();
  const pid_t parent = getpid();
  SetEndsAfterFork(true);
  const int result = Load(g_daemon)(keeps_folder, keeps_files);
  const int error = errno;
  // The parent is back only if the fork failed.
  if (!SetEndsAfterFork(false) && getpid() == parent) TakeEndBack();
  errno = error;
  return result;
}

}  // namespace

void FindNextEndingFunctions() {
  FindNext(g_daemon, "daemon");
  FindNext(g_next_execveat, "execveat");
  FindNext(g_exit, "_exit");
  FindNext(g_execve, "execve");
  FindNext(g_execvpe, "execvpe");
  FindNext(g_fexecve, "fexecve");
}

}  // namespace tfmon

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names.
extern "C" {

using tfmon::Words;

TFMON_EXPORT void _exit(int status) { tfmon::EndNow(status); }
TFMON_EXPORT void _Exit(int status) noexcept { tfmon::EndNow(status); }

TFMON_EXPORT int execve(const char* path, Words words, Words variables) noexcept {
  return tfmon::Replace(tfmon::g_execve, path, words, variables);
}
TFMON_EXPORT int execvpe(const char* file, Words words, Words variables) noexcept {
  return tfmon::Replace(tfmon::g_execvpe, file, words, variables);
}
TFMON_EXPORT int execv(const char* path, Words words) noexcept {
  return tfmon::Replace(tfmon::g_execve, path, words, environ);
}
TFMON_EXPORT int execvp(const char* file, Words words) noexcept {
  return tfmon::Replace(tfmon::g_execvpe, file, words, environ);
}
TFMON_EXPORT int fexecve(int file, Words words, Words variables) noexcept {
  return tfmon::Replace(tfmon::g_fexecve, file, words, variables);
}
TFMON_EXPORT int execveat(int folder, const char* path, Words words, Words variables,
                          int flags) noexcept {
  return tfmon::Replace(tfmon::g_execveat, {folder, path, flags}, words, variables);
}
TFMON_EXPORT int daemon(int keeps_folder, int keeps_files) noexcept {
  return tfmon::BecomeDaemon(keeps_folder, keeps_files);
}

TFMON_EXPORT int execl(const char* path, const char* first, ...) noexcept {
  va_list list;
  va_start(list, first);
  const int result = tfmon::WithArray(first, list, [&](Words words, va_list /*rest*/) {
    return tfmon::Replace(tfmon::g_execve, path, words, environ);
  });
  va_end(list);
  return result;
}
TFMON_EXPORT int execlp(const char* file, const char* first, ...) noexcept {
  va_list list;
  va_start(list, first);
  const int result = tfmon::WithArray(first, list, [&](Words words, va_list /*rest*/) {
    return tfmon::Replace(tfmon::g_execvpe, file, words, environ);
  });
  va_end(list);
  return result;
}
TFMON_EXPORT int execle(const char* path, const char* first, ...) noexcept {
  va_list list;
  va_start(list, first);
  const int result = tfmon::WithArray(first, list, [&](Words words, va_list rest) {
    return tfmon::Replace(tfmon::g_execve, path, words, va_arg(rest, Words));
  });
  va_end(list);
  return result;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
