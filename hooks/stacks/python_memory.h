// Reads CPython's objects: directly if the thread holds the GIL, and otherwise through the kernel.
//
// Without the GIL, another thread may delete this thread's state or finalize the interpreter at any
// moment. With it, the thread's frames and all that they refer to stay alive.
#pragma once

#include <cstring>

#include "buffer/os/kernel_copier.h"

namespace tfmon::python {

class Memory {
 public:
  void NoteGilIsHeld() { holds_gil_ = true; }
  bool holds_gil() const { return holds_gil_; }

  // Returns the bytes, which last until the next read, or null if they are unreadable.
  [[gnu::always_inline]] const char* View(const char* address, size_t bytes) {
    return holds_gil_ ? address : copier_.View(reinterpret_cast<uintptr_t>(address), bytes);
  }

  // Gives zero for a field that is unreadable.
  template <class Value = const char*>
  [[gnu::always_inline]] Value Field(const char* structure, size_t offset) {
    Value value{};
    if (const char* bytes = View(structure + offset, sizeof value))
      std::memcpy(&value, bytes, sizeof value);
    return value;
  }

 private:
  bool holds_gil_ = false;
  KernelCopier copier_;
};

}  // namespace tfmon::python
