// How to get from one frame of a call stack to its caller, as an object's unwind table says.
#pragma once

#include <array>
#include <cstdint>

#include "buffer/os/kernel_copier.h"

namespace tfmon {

// A walk follows the stack pointer, and the two registers from which compilers address a frame.
// The numbers are DWARF's.
#if defined(__x86_64__)
inline constexpr uint64_t kStackRegister = 7;
inline constexpr std::array<uint64_t, 2> kFrameRegisters = {6, 3};
#elif defined(__aarch64__)
inline constexpr uint64_t kStackRegister = 31;
inline constexpr std::array<uint64_t, 2> kFrameRegisters = {29, 19};
#else
inline constexpr uint64_t kStackRegister = 13;
inline constexpr std::array<uint64_t, 2> kFrameRegisters = {7, 11};
#endif

// An address in a frame, as a register's value plus an offset.
struct FrameAddress {
  // The first four index a walk's registers. The CFA is the caller's stack pointer.
  enum Base : uint8_t {
    kFirstFrameRegister,
    kSecondFrameRegister,
    kStack,
    kCfa,
    kNone,
    kUnchanged
  };

  // Gives kNone for a register that is not followed.
  static Base BaseOf(uint64_t number) {
    if (number == kFrameRegisters[0]) return kFirstFrameRegister;
    if (number == kFrameRegisters[1]) return kSecondFrameRegister;
    return number == kStackRegister ? kStack : kNone;
  }

  // Gives kNone for an offset that is too large to hold.
  static FrameAddress Of(uint32_t base, int64_t offset) {
    FrameAddress address{};
    address.offset = static_cast<int32_t>(offset);
    address.base = address.offset == offset ? base : uint32_t{kNone};
    return address;
  }

  uint32_t base : 3 = kNone;
  // These two are for the CFA alone.
  uint32_t is_indirect : 1 = 0;      // The CFA is stored at this address.
  uint32_t is_signal_frame : 1 = 0;  // The caller was interrupted, and made no call.
  int32_t offset : 27 = 0;
};

// The default rule ends a walk.
struct UnwindRule {
  FrameAddress cfa;
  FrameAddress return_address;
  std::array<FrameAddress, 2> frame_registers{FrameAddress::Of(FrameAddress::kUnchanged, 0),
                                              FrameAddress::Of(FrameAddress::kUnchanged, 0)};
};

// Returns the rule for the instruction at `address`. `table` is its object's .eh_frame_hdr, or on
// 32-bit Arm its .ARM.exidx. The table is only copied, so the object may be unloaded meanwhile.
UnwindRule ReadUnwindRule(KernelCopier& copier, AddressRange table, uintptr_t address);

}  // namespace tfmon
