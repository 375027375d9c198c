// Prints the nanoseconds per malloc+free pair, of PAIRS made by turns from STACKS call stacks of
// one depth.
#include "tests/bench/workload.h"

enum { kDepth = 12 };

// Each level has two calls, so a path's bits choose the return addresses.
// NOLINTNEXTLINE(misc-no-recursion)
__attribute__((noinline)) static void Descend(long path, int depth) {
  if (depth == 0) {
    free(malloc(64));
  } else if (path % 2 == 0) {
    Descend(path / 2, depth - 1);
    __asm__ volatile("nop");
  } else {
    Descend(path / 2, depth - 1);
    __asm__ volatile("nop; nop");
  }
}

static long stacks;

static struct Turn Visit(long pairs) {
  struct Pauses pauses = {0};
  CountBlocks(&pauses, 0);
  const double began = Nanoseconds();
  for (long pair = 0; pair < pairs; ++pair) {
    Descend(pair % stacks, kDepth);
    CountBlocks(&pauses, 1);
  }
  return (struct Turn){(Nanoseconds() - began) / (double)pairs, pauses.longest};
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: stacks STACKS PAIRS\n", stderr);
    return 2;
  }
  stacks = Argument(argv[1], 1);
  RunTurns(argv[2], Visit);
  return 0;
}
