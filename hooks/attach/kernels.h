// Wraps kernels where they are. Each distinct kernel has entry points of its own, so the original
// is called correctly even when nothing else about the call can be worked out.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "buffer/os/pages.h"
#include "buffer/os/sync.h"
#include "hooks/attach/kernel_calls.h"

namespace tfmon {

// The thread must be inside tfmon.
class KernelTable {
 public:
  // The first few are for operators whose callbacks take a data pointer.
  static constexpr size_t kMaxWithData = 48;
  static constexpr size_t kMaxKernels = 560;

  // Makes the free, prepare and invoke of a node's registration open a scope round the originals,
  // or those of its operator if it has one. `copy` is what it holds. False if its invoke stays as
  // it is.
  bool Wrap(abi::Registration& registration, const abi::Registration& copy);

  // After a library is unloaded, frees its kernels' entries for others.
  void ForgetKernelsIn(AddressRange code);

  const Kernel& operator[](size_t index) const { return kernels_[index]; }
  Mutex<LockRank::kKernels>& mutex() { return mutex_; }

 private:
  std::optional<size_t> FindOrAdd(const Kernel& wanted);
  bool WrapCallbacks(abi::Callbacks& callbacks);
  bool WrapCallbacks(abi::CallbacksWithData& callbacks);

  Mutex<LockRank::kKernels> mutex_;
  std::array<Kernel, kMaxKernels> kernels_{};
  size_t count_with_data_ = 0;
  size_t count_plain_ = 0;
};

// The entry points are compiled for this one.
[[gnu::visibility("hidden")]] extern constinit KernelTable g_kernels;

}  // namespace tfmon
