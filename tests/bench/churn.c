// Each thread keeps LIVE blocks of 16 to 1,039 bytes, and keeps replacing a random one. Prints the
// wall nanoseconds per free+malloc pair, of PAIRS in all. ADDED makes every block that much longer.
//
// With OPS above 0, the work is done inside that many ops by turns, which are announced through the
// hooks as an instrumented TFLite would. Blocks outlive their op, so other ops free them.
#include <pthread.h>

#include "tests/bench/workload.h"

// Weak, as in TFLite: null unless a preloaded library defines them.
#define HOOK(name) __asm__("_ZN6tflite" name) __attribute__((weak))
void* BeginSubgraph(const char* name, int subgraph) HOOK("22OnTfLiteSubgraphInvokeEPKci");
void EndSubgraph(void* trace) HOOK("25OnTfLiteSubgraphInvokeEndEPN3tsl8profiler7TraceMeE");
void* BeginOp(const char* name, int subgraph, int node) HOOK("16OnTfLiteOpInvokeEPKcii");
void EndOp(void* trace) HOOK("19OnTfLiteOpInvokeEndEPN3tsl8profiler7TraceMeE");

enum { kPairsPerOpCall = 1000 };

static long threads, live_blocks, pairs_per_thread, ops, added_bytes;
static pthread_barrier_t gate;

struct Worker {
  pthread_t thread;
  uint64_t random;
  double began, ended;
  struct Pauses pauses;
  char** blocks;
};
static struct Worker* workers;

static void Replace(struct Worker* worker, long pairs) {
  const uint64_t count = (uint64_t)live_blocks;
  const size_t added = added_bytes;
  char** blocks = worker->blocks;
  uint64_t random = worker->random;
  for (long batch = 0; pairs > 0; pairs -= batch) {
    batch = pairs < kPairsPerOpCall ? pairs : kPairsPerOpCall;
    for (long pair = 0; pair < batch; ++pair) {
      random = NextRandom(random);
      char** slot = &blocks[(random >> 32) * count >> 32];
      free(*slot);
      *slot = malloc(added + SmallSize(random));
      **slot = 1;
    }
    CountBlocks(&worker->pauses, batch);
  }
  worker->random = random;
}

// With one op, all the work is one call of it.
static void ReplaceInsideOps(struct Worker* worker) {
  const long per_call = ops == 1 ? pairs_per_thread : kPairsPerOpCall;
  for (long left = pairs_per_thread; left > 0;) {
    void* subgraph = BeginSubgraph ? BeginSubgraph("main", 0) : NULL;
    for (int node = 0; node < ops && left > 0; ++node, left -= per_call) {
      void* op = BeginOp ? BeginOp("CHURN", 0, node) : NULL;
      Replace(worker, left < per_call ? left : per_call);
      if (EndOp) EndOp(op);
    }
    if (EndSubgraph) EndSubgraph(subgraph);
  }
}

// A worker's blocks last from turn to turn, although its thread does not.
static void* Work(void* argument) {
  struct Worker* worker = argument;
  if (worker->blocks == NULL) {
    worker->blocks = calloc(live_blocks, sizeof *worker->blocks);
    for (long index = 0; index < live_blocks; ++index)
      worker->blocks[index] = malloc(added_bytes + SmallSize(index));
  }
  pthread_barrier_wait(&gate);
  worker->pauses = (struct Pauses){0};
  CountBlocks(&worker->pauses, 0);
  worker->began = Nanoseconds();
  if (ops == 0) {
    Replace(worker, pairs_per_thread);
  } else {
    ReplaceInsideOps(worker);
  }
  worker->ended = Nanoseconds();
  pthread_barrier_wait(&gate);
  return NULL;
}

static struct Turn Churn(long pairs) {
  pairs_per_thread = (pairs + threads - 1) / threads;
  for (long index = 0; index < threads; ++index) {
    if (pthread_create(&workers[index].thread, NULL, Work, &workers[index]) != 0) {
      fputs("churn: cannot start a thread\n", stderr);
      exit(1);
    }
  }
  double began = 0;
  double ended = 0;
  double longest = 0;
  for (long index = 0; index < threads; ++index) {
    pthread_join(workers[index].thread, NULL);
    if (index == 0 || workers[index].began < began) began = workers[index].began;
    if (workers[index].ended > ended) ended = workers[index].ended;
    if (workers[index].pauses.longest > longest) longest = workers[index].pauses.longest;
  }
  return (struct Turn){(ended - began) / (double)(pairs_per_thread * threads), longest};
}

int main(int argc, char** argv) {
  if (argc != 5 && argc != 6) {
    fputs("usage: churn THREADS LIVE OPS PAIRS [ADDED]\n", stderr);
    return 2;
  }
  threads = Argument(argv[1], 1);
  live_blocks = Argument(argv[2], 1);
  ops = Argument(argv[3], 0);
  if (argc == 6) added_bytes = Argument(argv[5], 0);
  workers = calloc(threads, sizeof *workers);
  pthread_barrier_init(&gate, NULL, threads);
  for (long index = 0; index < threads; ++index)
    workers[index].random = (index + 1) * 0x9E3779B97F4A7C15U;
  RunTurns(argv[4], Churn);
  return 0;
}
