// The registers and the nearest stack of the code that has called tfmon. A member function that
// needs its object after the call has the address there, among stale words of every kind.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <span>

#include "buffer/os/kernel_copier.h"
#include "buffer/os/scatter.h"
#include "buffer/os/sync.h"
#include "hooks/heap/thread_state.h"
#include "hooks/tflite/subgraph_reader.h"

namespace tfmon {

// Nearest first. Read each with RacyLoad.
using CallerWords = std::span<const uintptr_t>;

template <class Use>
[[gnu::noinline]] void UseWordsUpTo(uintptr_t frame, Use& use) {
  // Enough for the frames of an unoptimised std::vector.
  constexpr size_t kCallersBytes = 128 * kWord;
  const auto begin = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (frame < begin) return;
  const uintptr_t end = frame + kCallersBytes;
  // A fiber's stack may end with the caller's page, so what lies beyond that is copied.
  const AddressRange stack = g_thread.own_stack;
  const uintptr_t readable_end = stack.Contains(begin) ? stack.end : RoundUpToPages(frame);
  KernelCopier copier;
  const CallerWords copy = end > readable_end
                               ? copier.ViewItems<uintptr_t>(begin, (end - begin) / kWord)
                               : CallerWords();
  use(!copy.empty() ? copy
                    : CallerWords(reinterpret_cast<const uintptr_t*>(begin),
                                  (std::min(end, readable_end) - begin) / kWord));
}

// `frame` is that of the function through which the call came in.
template <class Use>
[[gnu::noinline]] void WithCallerWords(uintptr_t frame, Use use) {
  // Puts the callee-saved registers on the stack. They must stay there, so no tail call follows.
  __builtin_unwind_init();
  UseWordsUpTo(frame, use);
  KeepOrder();
}

// Rules out most of a caller's words with one look each. It forgets nothing until it is replaced.
class AddressFilter {
 public:
  void Add(const void* address) { may_have_[PlaceOf(reinterpret_cast<uintptr_t>(address))] = true; }

  // Takes words off, up to the first that may have been added. 0 if there is none.
  uintptr_t NextAmong(CallerWords& words) const {
    const uintptr_t* const end = words.data() + words.size();
#pragma GCC unroll 4
    for (const uintptr_t* word = words.data(); word != end; ++word) {
      const uintptr_t address = RacyLoad(word);
      if (!may_have_[PlaceOf(address)] || address == 0) [[likely]]
        continue;
      words = {word + 1, end};
      return address;
    }
    words = {};
    return 0;
  }

 private:
  static size_t PlaceOf(uintptr_t address) { return Scatter(address, 16); }

  std::bitset<1 << 16> may_have_;
};

}  // namespace tfmon
