// Children end by _exit, quick_exit, abort, SIGTERM and an _exit from a signal handler; then the
// parent calls _exit. Each must end at once with its own status, and flush no stdio buffer.
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "tests/hosts/host.h"

static void Leave(int signal_number) { _exit(signal_number == SIGVTALRM ? 5 : 1); }

enum Ending { kExit, kQuickExit, kAbort, kTerminate, kExitInHandler };

static int EndChild(enum Ending how) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    alarm(30);
    FILE* stream = fdopen(ends[1], "w");
    CHECK(stream && fputs("stays in the buffer", stream) >= 0);
    if (how == kExit) _exit(3);
    if (how == kQuickExit) quick_exit(4);
    if (how == kAbort) abort();
    if (how == kTerminate) raise(SIGTERM);
    signal(SIGVTALRM, Leave);
    CHECK(setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 2000}, NULL) == 0);
    for (;;) free(malloc(3000));
  }
  char byte;
  close(ends[1]);
  const int status = WaitFor(child);
  CHECK(read(ends[0], &byte, 1) == 0);
  close(ends[0]);
  return status;
}

int main(void) {
  CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
  signal(SIGTERM, SIG_DFL);
  CHECK(EndChild(kExit) == 3);
  CHECK(EndChild(kQuickExit) == 4);
  CHECK(EndChild(kAbort) == -SIGABRT);
  CHECK(EndChild(kTerminate) == -SIGTERM);
  for (int i = 0; i < 10; i++) CHECK(EndChild(kExitInHandler) == 5);
  CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
  _exit(0);
}
