// Linked to libtfmon.so, since the loader ignores LD_PRELOAD in secure-execution mode. Prints
// whether it runs in that mode.
#include <sys/auxv.h>

#include "tests/hosts/host.h"

int main(void) {
  ChurnAllSizes();
  printf("%lu\n", getauxval(AT_SECURE));
}
