// A copy of the program moves into a new empty directory, allocates and exits normally.
// That directory must still be empty afterwards.
#include <spawn.h>

#include "tests/hosts/host.h"

int main(int argc, char** argv) {
  if (argc > 1) {
    CHECK(chdir(argv[1]) == 0);
    Churn(1000, 1000);
    return 0;
  }
  char directory[] = "scratch-XXXXXX";
  CHECK(mkdtemp(directory));
  char* args[] = {argv[0], directory, NULL};
  pid_t child;
  CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, args, environ) == 0);
  CHECK(WaitFor(child) == 0);
  CHECK(rmdir(directory) == 0);
  puts("ok");
}
