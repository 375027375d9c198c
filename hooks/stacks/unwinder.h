// Walks the calling thread's stack, and cannot fault whatever the stack holds.
//
// A greenlet's or a fiber's first return address may be a dummy or a stale word, and the memory
// above it may be unmapped. libgcc and LLVM's unwinder read wherever such a word leads, and
// libunwind tests an address and then reads it. This one reads directly only from the thread's own
// stack, above its own frame. It also reads unwind tables directly while dlclose is held back. The
// kernel copies everything else. Rules are kept, so a known stack takes no system call and no lock.
#pragma once

#include <array>
#include <cstdint>

#include "buffer/os/kernel_copier.h"
#include "hooks/elf/object_table.h"
#include "hooks/stacks/unwind_rule.h"

namespace tfmon {

// The thread must be inside tfmon. A walk starts in the function that constructs it.
class Unwinder {
 public:
  // `own_stack` is the part of the thread's stack that is known to have no holes. Unless the thread
  // `may_wait` for the table of objects, the walk ends at a new address if that table is busy.
  [[gnu::always_inline]] Unwinder(ObjectTable& objects, AddressRange own_stack, bool may_wait)
      : objects_(objects), generation_(objects.unload_count()), may_wait_(may_wait) {
    CaptureRegisters();
    if (own_stack.Contains(stack_pointer()))
      readable_ = {stack_pointer(), own_stack.end - sizeof(uintptr_t)};
  }

  // Moves to the caller. Returns false at the stack's end, or where the way on is unknown.
  bool Step();

  // The address at which the current frame goes on.
  uintptr_t address() const { return address_; }
  // Where on the stack that address was read.
  uintptr_t return_slot() const { return return_slot_; }
  // The lowest address of the current frame.
  uintptr_t stack_pointer() const { return registers_[FrameAddress::kStack]; }

 private:
  [[gnu::always_inline]] void CaptureRegisters() {
    // The program counter is taken last, so that address_ - 1 lies within these instructions.
#if defined(__x86_64__)
    __asm__ volatile("mov %%rbp, (%1); mov %%rbx, 8(%1); mov %%rsp, 16(%1); lea (%%rip), %0"
                     : "=a"(address_)
                     : "D"(registers_.data())
                     : "memory");
#elif defined(__aarch64__)
    __asm__ volatile("stp x29, x19, [%1]; mov x30, sp; str x30, [%1, 16]; adr %0, ."
                     : "=r"(address_)
                     : "r"(registers_.data())
                     : "x30", "memory");
#else
    __asm__ volatile("str r7, [%1]; str r11, [%1, #4]; mov lr, sp; str lr, [%1, #8]; mov %0, pc"
                     : "=r"(address_)
                     : "r"(registers_.data())
                     : "lr", "memory");
#endif
  }

  UnwindRule RuleAt(uintptr_t address);
  UnwindRule ReadRuleAt(uintptr_t address);
  uintptr_t LoadAt(FrameAddress address);

  ObjectTable& objects_;
  uint32_t generation_;
  bool may_wait_;
  bool was_interrupted_ = false;
  uintptr_t address_ = 0;
  uintptr_t return_slot_ = 0;
  std::array<uintptr_t, 4> registers_{};  // By FrameAddress::Base.
  AddressRange readable_;                 // Where a word may begin.
  KernelCopier copier_;
};

}  // namespace tfmon
