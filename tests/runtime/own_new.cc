// A host's replacement of operator new, which counts its calls.
#include <atomic>
#include <cstdlib>
#include <new>

namespace {
std::atomic<long> g_calls = 0;
}

extern "C" long CallsOfOwnNew() { return g_calls; }

void* operator new(size_t bytes) {
  ++g_calls;
  void* block = std::malloc(bytes != 0 ? bytes : 1);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }
