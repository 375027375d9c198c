// Finds a CPython in the process, and reads the calling thread's Python frames, with or without the
// GIL. The thread must be inside tfmon.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "buffer/os/sync.h"
#include "hooks/elf/loaded_object.h"
#include "hooks/stacks/python_layouts.h"
#include "hooks/stacks/python_memory.h"

namespace tfmon {

class CPython {
 public:
  struct Frame {
    uint64_t entry;    // See PythonFrame.
    uintptr_t height;  // An address in the C stack's frame that runs it, or UINTPTR_MAX.
  };

  // For each new object, with the table of objects locked.
  void LookAt(const LoadedObject& object, LoadedObjects objects);
  // A reader calls two of the interpreter's functions. These go before and after a dlclose, while
  // the table of objects knows of it, so that no reader is in code that is being unmapped.
  void WaitForReaders();
  void ForgetIfUnloaded();

  // It takes no lock.
  bool IsFound() const;

  // Innermost first, as many as fit.
  std::span<Frame> ReadFrames(std::span<Frame> room);
  // Fewer of them, which cost less and still have the user's. The frames inside an import are left
  // out. Without the GIL each frame takes system calls, so they then end at the user's caller.
  std::span<Frame> ReadFramesForSample(std::span<Frame> room);
  // The innermost frame in the user's own files, or else the innermost. 0 if there is none.
  uint64_t ReadUsersFrame();
  // Empty where the interpreter is linked into a program that has code of its own.
  AddressRange own_code();
  // Of the object that holds the interpreter, whatever else that has.
  AddressRange extent();

  Mutex<LockRank::kPython>& mutex() { return mutex_; }

 private:
  const char* FindThreadState(python::Memory& memory) const;
  template <class OnFrame, class OnEvaluator>
  void Walk(python::Memory& memory, OnFrame on_frame, OnEvaluator on_evaluator) const;
  std::string_view TextOf(python::Memory& memory, const char* string);
  enum FileKind : uint8_t { kLibrarys = 1, kImporters, kUsers };
  FileKind KindOfFile(python::Memory& memory, const char* code);
  template <class IsLast>
  std::span<Frame> CopyFrames(python::Memory& memory, std::span<Frame> room, size_t skipped,
                              IsLast is_last);
  uint64_t EntryOf(python::Memory& memory, const char* code, int offset);

  // Results by a hash of all that they depend on. An address would not do as the key, since a new
  // object of Python's often takes the place of an old one.
  class Memo {
   public:
    template <class Compute>
    uint64_t Get(uint64_t hash, Compute compute) {
      auto& [known_hash, value] = results_[hash % results_.size()];
      if (known_hash != hash || value == 0) value = compute();
      known_hash = hash;
      return value;
    }

   private:
    std::array<std::pair<uint64_t, uint64_t>, 1024> results_{};
  };

  Mutex<LockRank::kPython> mutex_;
  const python::Layout* layout_ = nullptr;  // Written last.
  std::optional<LoadedObject> object_;
  AddressRange own_code_;
  const void* code_type_ = nullptr;
  int (*is_initialized_)() = nullptr;
  const char* (*thread_state_)() = nullptr;
  const char* (*gil_holder_)() = nullptr;  // Only up to 3.11, where it is a global variable.
  static constexpr size_t kMostTextBytes = 1023;
  std::array<char, kMostTextBytes> text_{};
  std::array<char, 2 * (kMostTextBytes + 1)> names_{};
  Memo memo_;
  mutable size_t thread_id_offset_ = 0;  // Where the last thread's state held the thread's id.
};

[[gnu::visibility("hidden")]] extern constinit CPython g_cpython;

}  // namespace tfmon
