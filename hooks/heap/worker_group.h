// The worker threads that a runtime started for one interpreter, and the op that they work for.
#pragma once

#include "buffer/format/records.h"
#include "buffer/os/sync.h"

namespace tfmon {

struct WorkerGroup {
  OwnerId owner = kRuntimeOwner;
  bool is_steady = false;
  // Until a delegate claims them, threads started outside an op may be the application's.
  bool is_claimed = false;
  uintptr_t delegate_code = 0;  // The invoke of the delegate's kernel. 0: not known yet.
  int references = 1;           // Its leader, and each worker.

  WorkerGroup* Share() {
    __atomic_fetch_add(&references, 1, __ATOMIC_RELAXED);
    return this;
  }
};

// The thread must be inside tfmon.
inline void Release(WorkerGroup*& workers) {
  if (workers != nullptr && __atomic_sub_fetch(&workers->references, 1, __ATOMIC_ACQ_REL) == 0) {
    delete workers;
  }
  workers = nullptr;
}

}  // namespace tfmon
