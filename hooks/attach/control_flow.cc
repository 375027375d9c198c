#include "hooks/attach/control_flow.h"

#include <cstring>

#include "buffer/os/kernel_copier.h"
#include "hooks/tflite/subgraph_reader.h"

namespace tfmon {
namespace {

// Zero if it cannot be read.
uint32_t CodeAt(uintptr_t address) { return KernelCopier().Read<uint32_t>(address).value_or(0); }

// With -fsanitize=cfi-icall, a function's address is that of an entry in a table of jumps. It may
// begin with the instruction that marks a branch target.
bool IsJump(uintptr_t function) {
#if defined(__x86_64__)
  constexpr uint32_t kEndBranch = 0xFA1E0FF3;
  const uint32_t first = CodeAt(CodeAt(function) == kEndBranch ? function + 4 : function);
  return (first & 0xFF) == 0xE9;
#elif defined(__aarch64__)
  constexpr uint32_t kBranchTarget = 0xD503245F;
  return CodeAt(CodeAt(function) == kBranchTarget ? function + 4 : function) >> 26 == 0b000101;
#else
  const bool is_thumb = function % 2 != 0;
  const uint32_t first = CodeAt(function - function % 2);
  return is_thumb ? (first & 0xD000F800) == 0x9000F000 : first >> 24 == 0xEA;
#endif
}

// With -fsanitize=kcfi on x86-64, a function comes after no-ops and a move of its type's hash.
bool HasTypeHash([[maybe_unused]] uintptr_t function) {
#if defined(__x86_64__)
  return CodeAt(function - 8) == 0xB8909090;
#else
  return false;
#endif
}

}  // namespace

bool ChecksIndirectCalls(const abi::Context& context) {
  // Only types of function that are called through a pointer get a table, so any one will do.
  const uintptr_t resize_tensor = RacyLoad(&context.resize_tensor);
  const uintptr_t report_error = RacyLoad(&context.report_error);
  return IsJump(resize_tensor) || IsJump(report_error) ||
         (HasTypeHash(resize_tensor) && HasTypeHash(report_error));
}

bool IsInJumpTable(const void* function) {
  const auto entry = reinterpret_cast<uintptr_t>(function);
#if defined(__x86_64__)
  // A jump and three traps.
  const auto is_entry = [](uintptr_t address) {
    return address % 8 == 0 && IsJump(address) && CodeAt(address + 4) >> 8 == 0xCCCCCC;
  };
  return is_entry(entry) && (is_entry(entry - 8) || is_entry(entry + 8));
#else
  return IsJump(entry) && (IsJump(entry + 4) || (IsJump(entry - 4) && IsJump(entry - 8)));
#endif
}

}  // namespace tfmon
