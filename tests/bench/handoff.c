// One thread allocates blocks of 16 to 1,039 bytes, and another frees them. Prints the wall
// nanoseconds per block. Blocks travel in batches, so that the queue costs almost nothing.
#include <pthread.h>
#include <semaphore.h>

#include "tests/bench/workload.h"

enum { kBatches = 8, kBlocksPerBatch = 500 };

static char* queue[kBatches][kBlocksPerBatch];
static sem_t empty_batches, full_batches;
static long batches;

// A profiler's signal may interrupt the wait.
static void Take(sem_t* semaphore) {
  while (sem_wait(semaphore) != 0) {
  }
}

static void* FreeAll(void* unused) {
  for (long batch = 0; batch < batches; ++batch) {
    Take(&full_batches);
    for (int index = 0; index < kBlocksPerBatch; ++index) free(queue[batch % kBatches][index]);
    sem_post(&empty_batches);
  }
  return unused;
}

static void AllocateAll(struct Pauses* pauses) {
  CountBlocks(pauses, 0);
  uint64_t random = 1;
  for (long batch = 0; batch < batches; ++batch) {
    Take(&empty_batches);
    for (int index = 0; index < kBlocksPerBatch; ++index) {
      random = NextRandom(random);
      char* block = malloc(SmallSize(random));
      *block = 1;
      queue[batch % kBatches][index] = block;
    }
    sem_post(&full_batches);
    CountBlocks(pauses, kBlocksPerBatch);
  }
}

static struct Turn HandOff(long blocks) {
  batches = (blocks + kBlocksPerBatch - 1) / kBlocksPerBatch;
  pthread_t consumer;
  if (pthread_create(&consumer, NULL, FreeAll, NULL) != 0) {
    fputs("handoff: cannot start a thread\n", stderr);
    exit(1);
  }
  struct Pauses pauses = {0};
  const double began = Nanoseconds();
  AllocateAll(&pauses);
  pthread_join(consumer, NULL);
  return (struct Turn){(Nanoseconds() - began) / (double)(batches * kBlocksPerBatch),
                       pauses.longest};
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: handoff BLOCKS\n", stderr);
    return 2;
  }
  sem_init(&empty_batches, 0, kBatches);
  sem_init(&full_batches, 0, 0);
  RunTurns(argv[1], HandOff);
  return 0;
}
