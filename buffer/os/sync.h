// Locks and shared words that work before constructors have run and inside a mapped file.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <mutex>
#include <type_traits>

#include "buffer/os/check.h"

namespace tfmon {

// For words that another thread or process reads without a lock.
template <class T>
T Load(const T& word, int order = __ATOMIC_RELAXED) {
  T value;
  __atomic_load(&word, &value, order);
  return value;
}

template <class T>
void Store(T& word, std::type_identity_t<T> value, int order = __ATOMIC_RELAXED) {
  __atomic_store(&word, &value, order);
}

// A kill stops a thread between instructions, so the compiler's order is the one a reader sees.
inline void KeepOrder() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }

// A load that costs the hot path no instruction of its own. GCC never folds an atomic load into an
// operand. On x86-64 a plain one is the same, and acquires if a KeepOrder follows it.
template <int kOrder = __ATOMIC_RELAXED, class T>
[[gnu::always_inline]] inline T LoadInPlace(const T& word) {
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
  return word;
#else
  return Load(word, kOrder);
#endif
}

// The one lock order, outermost first. A thread that holds a lock waits only for later ones.
enum class LockRank : uint8_t {
  kResults,
  kSampler,
  kObjects,
  kGraphs,
  kKernels,
  kHookBlocks,
  kMappings,
  kPython,
  kCatalog,
  kLedger,
  kBlockMap,
  kStorage,
  kApplied,
  kPrivateHeap,
};

#ifdef TFMON_CHECKED
[[gnu::tls_model("initial-exec")]] inline thread_local uint32_t g_held_ranks = 0;
inline uint32_t HeldRanks() { return g_held_ranks; }
inline void FlipHeldRank(uint32_t bit) { g_held_ranks ^= bit; }
#else
inline uint32_t HeldRanks() { return 0; }
inline void FlipHeldRank(uint32_t /*bit*/) {}
#endif

// The rank is in the type, so that all zeros is an unlocked mutex.
template <LockRank kRank>
class Mutex {
 public:
  void lock() {
    TFMON_CHECK(HeldRanks() < kBit);
    Took(pthread_mutex_lock(&mutex_));
  }
  bool try_lock() { return Took(pthread_mutex_trylock(&mutex_)); }
  bool try_lock_until(const timespec& real_time) {
    return Took(pthread_mutex_timedlock(&mutex_, &real_time));
  }
  void unlock() {
    CheckHeld();
    FlipHeldRank(kBit);
    pthread_mutex_unlock(&mutex_);
  }
  static void CheckHeld() { TFMON_CHECK((HeldRanks() & kBit) != 0); }

 private:
  static constexpr uint32_t kBit = 1U << static_cast<int>(kRank);

  static bool Took(int error) {
    if (error == 0) FlipHeldRank(kBit);
    return error == 0;
  }

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

template <LockRank kRank>
class Lock : std::lock_guard<Mutex<kRank>> {
 public:
  explicit Lock(Mutex<kRank>& mutex) : std::lock_guard<Mutex<kRank>>(mutex) {}
};

// For system calls on paths that the host does not expect to be cancellation points.
class NoCancellation {
 public:
  NoCancellation() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
  ~NoCancellation() { pthread_setcancelstate(previous_, nullptr); }
  NoCancellation(const NoCancellation&) = delete;
  NoCancellation& operator=(const NoCancellation&) = delete;

 private:
  int previous_ = 0;
};

}  // namespace tfmon
