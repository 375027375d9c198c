// faults RUNS PROGRAM [NAME=VALUE...]: starts the program that often, with those variables added to
// the environment, and prints the page faults of each run.
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/bench/workload.h"

extern char** environ;

int main(int argc, char** argv) {
  if (argc < 3) {
    fputs("usage: faults RUNS PROGRAM [NAME=VALUE...]\n", stderr);
    return 2;
  }
  for (int index = 3; index < argc; ++index) putenv(argv[index]);
  for (long run = Argument(argv[1], 1); run > 0; --run) {
    char* arguments[] = {argv[2], NULL};
    pid_t child = 0;
    int status = 0;
    struct rusage usage;
    if (posix_spawn(&child, argv[2], NULL, NULL, arguments, environ) != 0 ||
        wait4(child, &status, 0, &usage) != child || status != 0) {
      fprintf(stderr, "faults: %s failed\n", argv[2]);
      return 1;
    }
    printf("%ld\n", usage.ru_minflt + usage.ru_majflt);
  }
  return 0;
}
