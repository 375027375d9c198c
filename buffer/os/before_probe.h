// Lets `tfmon inspect` copy a page of its target before the kernel is asked to read it. Such pages
// are copied when they are first touched, and the kernel would take them for unmapped until then.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tfmon {

// KernelCopier, IsMapped and HoldsWord call it. It stays null in the library.
using BeforeProbe = void (*)(uintptr_t address, size_t bytes);
[[gnu::visibility("hidden")]] inline constinit BeforeProbe g_before_probe = nullptr;

}  // namespace tfmon
