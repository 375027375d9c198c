// Spreads addresses, and other numbers whose low bits are alike, over a table.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tfmon {

// Returns an index below 2 to the power of `bits`, which is from 1 to 32.
[[gnu::always_inline]] inline size_t Scatter(uintptr_t number, int bits) {
  return static_cast<uint32_t>(number) * 0x9E3779B1U >> (32 - bits);
}

}  // namespace tfmon
