// Gives a function that can stand in for a context's ReplaceNodeSubsetsWithDelegateKernels, which
// takes a TfLiteRegistration by value.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tfmon {

// On 64-bit targets the registration travels in memory and the other arguments in registers, so a
// longer one is harmless. On 32-bit Arm they follow it on the stack.
template <class Word, size_t kWords>
struct ByValue {
  std::array<Word, kWords> words;
};

// Gives StandIn<Argument>::Call for a runtime whose nodes have this size, or null if it is unknown.
template <template <class Argument> class StandIn>
void* StandInFor([[maybe_unused]] size_t node_bytes) {
#ifdef __LP64__
  return reinterpret_cast<void*>(StandIn<ByValue<uint64_t, 16>>::Call);
#else
  switch (node_bytes) {
    case 68:
    case 72:
      return reinterpret_cast<void*>(StandIn<ByValue<uint32_t, 8>>::Call);
    case 76:
      return reinterpret_cast<void*>(StandIn<ByValue<uint32_t, 9>>::Call);
    case 80:
      return reinterpret_cast<void*>(StandIn<ByValue<uint32_t, 10>>::Call);
    case 88:
      return reinterpret_cast<void*>(StandIn<ByValue<uint64_t, 6>>::Call);
    default:
      return nullptr;
  }
#endif
}

}  // namespace tfmon
