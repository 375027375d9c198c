#pragma once

#include <cstdlib>

// libFuzzer prints the stack, and keeps the input.
inline void Require(bool condition) {
  if (!condition) std::abort();
}
