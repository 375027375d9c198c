// Starts copies of itself with vfork (one exec failing), posix_spawn and popen, then replaces
// itself with exec. Exit statuses and the piped standard output must be exactly the children's own.
#include <spawn.h>

#include "tests/hosts/host.h"

static int VforkAndWait(const char* path, char** args) {
  pid_t child = vfork();
  if (child == 0) {
    execv(path, args);
    _exit(127);
  }
  return WaitFor(child);
}

int main(int argc, char** argv) {
  free(malloc(12345));
  if (argc > 1 && strcmp(argv[1], "child") == 0) return 7;
  if (argc > 1) {
    puts("ok");
    return 0;
  }
  char* args[] = {argv[0], "child", NULL};
  CHECK(VforkAndWait("/proc/self/exe", args) == 7);
  CHECK(VforkAndWait("/proc/self/exe/missing", args) == 127);
  pid_t child;
  CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, args, environ) == 0);
  CHECK(WaitFor(child) == 7);

  char text[64] = "";
  FILE* shell = popen("echo hello", "r");
  CHECK(shell);
  CHECK(fread(text, 1, sizeof text - 1, shell) == 6 && strcmp(text, "hello\n") == 0);
  CHECK(pclose(shell) == 0);

  args[1] = "last";
  CHECK(execv("/proc/self/exe", args) != -1);
}
