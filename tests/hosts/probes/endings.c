// endings HOW: ends, or starts a helper, by a function that does not pass through an exported
// _exit or exec.
#include <fcntl.h>
#include <grp.h>
#include <spawn.h>
#include <sys/mman.h>

#include "tests/hosts/host.h"

// The helper starts only once this process has gone: it first opens a FIFO, which the test holds
// back. The thread that spawns it waits that long too.
static void* Spawn(void* fifo) {
  posix_spawn_file_actions_t actions;
  CHECK(posix_spawn_file_actions_init(&actions) == 0);
  CHECK(posix_spawn_file_actions_addopen(&actions, 0, fifo, O_RDONLY, 0) == 0);
  char* words[] = {"cat", "/proc/self/timerslack_ns", NULL};
  pid_t child = 0;
  posix_spawnp(&child, "cat", &actions, NULL, words, environ);
  return NULL;
}

// Only the kernel sees this peak.
static void PeakAmongGroups(int count) {
  static gid_t groups[4096];
  for (int index = 0; index < count; ++index) groups[index] = 2000000000 + index;
  CHECK(setgroups(count, groups) == 0);
  const size_t bytes = 100000000;
  const long pages = syscall(kMapCall, 0, bytes, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  CHECK(pages != -1 && syscall(SYS_munmap, pages, bytes) == 0);
}

int main(int count, char** words) {
  CHECK(count >= 2);
  Churn(10, 100);
  if (strcmp(words[1], "daemon") == 0) {
    CHECK(daemon(1, 1) == 0);
    printf("%d\n", getsid(0) == getpid());
  } else if (strcmp(words[1], "execveat") == 0) {
    int (*execute)(int, const char*, char**, char**, int) = FindSymbol(RTLD_DEFAULT, "execveat");
    CHECK(execute(AT_FDCWD, "/none", words, environ, 0) == -1 && errno == ENOENT);
    return execute(open("/bin", O_PATH), "echo", words, environ, 0);
  } else if (strcmp(words[1], "spawn") == 0) {
    StartThread(Spawn, words[2]);
    _exit(getchar() == EOF);
  } else {
    PeakAmongGroups((int)strtol(words[2], NULL, 10));
  }
  return 0;
}
