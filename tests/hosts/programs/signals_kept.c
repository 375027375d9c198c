// No handler may have been installed and no signal blocked. A signal that the only thread blocks
// must wait for it: a background thread would take it, and the process would die.
#include <signal.h>

#include "tests/hosts/host.h"

int main(void) {
  ChurnAllSizes();
  sigset_t blocked;
  CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0);
  for (int number = 1; number <= SIGSYS; number++) {
    struct sigaction action;
    CHECK(sigaction(number, NULL, &action) == 0);
    CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
    CHECK(!sigismember(&blocked, number));
  }
  sigaddset(&blocked, SIGUSR1);
  CHECK(sigprocmask(SIG_BLOCK, &blocked, NULL) == 0);
  CHECK(kill(getpid(), SIGUSR1) == 0);
  ChurnAllSizes();
  usleep(20000);
  int received = 0;
  CHECK(sigwait(&blocked, &received) == 0 && received == SIGUSR1);
  puts("ok");
}
