// What the C workloads share.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline double Nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

// Marsaglia's xorshift: far cheaper than the malloc that it feeds.
static inline uint64_t NextRandom(uint64_t x) {
  x ^= x << 13;
  x ^= x >> 7;
  return x ^ x << 17;
}

static inline size_t SmallSize(uint64_t random) { return 16 + (random & 1023); }

static inline long Argument(const char* text, long least) {
  char* end = NULL;
  const long value = strtol(text, &end, 10);
  if (end == text || *end != '\0' || value < least) {
    fprintf(stderr, "'%s' is not a number of at least %ld\n", text, least);
    exit(2);
  }
  return value;
}

// counting.c defines these. Without it they are null.
__attribute__((weak)) void begin_counting(void);
__attribute__((weak)) void end_counting(void);
__attribute__((weak)) void pass_units(long units);

// Reading a clock after every block would cost more than the block, so a pause is the CPU time that
// this many blocks take together.
enum { kBlocksPerReading = 4000 };

struct Pauses {
  long blocks;
  double began, longest;
};

// Call it with 0 first, and then with each batch of blocks that is done.
static inline void CountBlocks(struct Pauses* pauses, long blocks) {
  if (pass_units) pass_units(blocks);
  pauses->blocks += blocks;
  if (blocks != 0 && pauses->blocks < kBlocksPerReading) return;
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  const double now = (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
  if (blocks != 0 && now - pauses->began > pauses->longest) pauses->longest = now - pauses->began;
  pauses->began = now;
  pauses->blocks = 0;
}

struct Turn {
  double mean, longest;  // In nanoseconds.
};

// `count` is a number of units, or "turns": see tests/bench/workload.py.
static inline void RunTurns(const char* count, struct Turn (*run)(long units)) {
  if (strcmp(count, "turns") != 0) {
    printf("%.3f\n", run(Argument(count, 1)).mean);
    return;
  }
  for (char line[32]; fgets(line, sizeof line, stdin);) {
    const long units = strtol(line, NULL, 10);
    if (units > 0 && begin_counting) begin_counting();
    const struct Turn turn = units != 0 ? run(labs(units)) : (struct Turn){0, 0};
    if (units > 0 && end_counting) end_counting();
    printf("turn %.3f %.0f\n", turn.mean, turn.longest);
    fflush(stdout);
  }
}
