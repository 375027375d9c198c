// A signal handler forks while the program allocates, as crash reporters do. The child returns
// from the handler, finishes the interrupted call and goes on allocating.
#include <signal.h>
#include <sys/time.h>

#include "tests/hosts/host.h"

enum { kForks = 100 };
static volatile sig_atomic_t forks, is_child;

static void Arm(void) {
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300}, NULL) == 0);
}

static void Fork(int signal_number) {
  (void)signal_number;
  pid_t child = fork();
  if (child == 0) {
    is_child = 1;
    return;
  }
  CHECK(WaitFor(child) == 0);
  if (++forks < kForks) Arm();
}

int main(void) {
  CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = Fork}, NULL) == 0);
  Arm();
  while (forks < kForks && !is_child) {
    Churn(4, 100);
    Churn(4, 70000);
  }
  // In the parent too: on a slow machine the timer leaves the loop little time.
  for (int round = 0; round < 100; ++round) Churn(4, 100);
  ChurnAllSizes();
  if (is_child) _exit(0);
  puts("ok");
}
