// What the C workloads share.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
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
