// ASan, TSan, MSan and LSan bring an allocator, and watch the C library's functions. tfmon's own
// work would upset them, so beside one of them it passes every call on and records nothing.
#pragma once

#include <cstddef>

// Never called: it only shows whether anything defines it.
extern "C" [[gnu::weak, gnu::visibility("default")]] size_t __sanitizer_get_allocated_size(
    const volatile void* block);

namespace tfmon {

inline bool HasSanitizer() { return __sanitizer_get_allocated_size != nullptr; }

// At start: undoes what let ASan start at all.
void RestoreNameAfterAsansCheck();

}  // namespace tfmon
