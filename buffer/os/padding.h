// What glibc's malloc adds to a block of its heap.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tfmon {

// A chunk is the block and one word of header, rounded up to two words, and has at least four.
constexpr int64_t GlibcPaddingOf(int64_t bytes, int64_t word_bytes) {
  const int64_t step = 2 * word_bytes;
  return std::max(2 * step, (bytes + word_bytes + step - 1) / step * step) - bytes;
}

}  // namespace tfmon
