// Reads unwind rules from the tables of 32-bit Arm's exception handling ABI.
#include <bit>

#include "hooks/stacks/table_cursor.h"
#include "hooks/stacks/unwind_rule.h"

namespace tfmon {
namespace {

constexpr uint32_t kIsCompact = 0x80000000;
constexpr uint32_t kCannotUnwind = 1;
constexpr uint8_t kFinish = 0xB0;
constexpr uint64_t kLinkRegister = 14;
constexpr uint64_t kProgramCounter = 15;

// The word holds a signed offset of 31 bits from its own address.
uintptr_t TargetOf(uintptr_t address, uint32_t word) {
  return address + (static_cast<int32_t>(word << 1) >> 1);
}

// A function's opcodes, which lie in words with the first in the highest byte.
class Opcodes {
 public:
  Opcodes(KernelCopier& copier, uintptr_t address) : cursor_(copier, address) {
    word_ = cursor_.Take<uint32_t>();
    const bool is_compact = (word_ & kIsCompact) != 0;
    // GCC's personality routines put the same opcodes after their own address.
    if (!is_compact) word_ = cursor_.Take<uint32_t>();
    const bool is_short = is_compact && (word_ >> 24 & 0x0F) == 0;
    bytes_left_ = is_compact && !is_short ? 2 : 3;
    words_left_ = is_short ? 0 : word_ >> 8 * bytes_left_ & 0xFF;
  }

  bool has_failed() const { return cursor_.has_failed(); }

  uint8_t Take() {
    if (bytes_left_ == 0) {
      if (words_left_ == 0) return kFinish;
      --words_left_;
      word_ = cursor_.Take<uint32_t>();
      bytes_left_ = sizeof word_;
    }
    return word_ >> 8 * --bytes_left_;
  }

  uint32_t TakeUnsigned() {
    uint32_t number = 0;
    for (int shift = 0; shift < 28; shift += 7) {
      const uint8_t byte = Take();
      number |= (byte & 0x7FU) << shift;
      if (byte < 0x80) break;
    }
    return number;
  }

 private:
  TableCursor cursor_;
  uint32_t word_ = 0;
  uint32_t bytes_left_ = 0;
  uint32_t words_left_ = 0;
};

// Follows the opcodes' virtual stack pointer, which ends as the CFA.
class RuleBuilder {
 public:
  UnwindRule Build(Opcodes& opcodes) {
    for (uint8_t opcode = opcodes.Take(); opcode != kFinish; opcode = opcodes.Take()) {
      if (!Run(opcode, opcodes)) return {};
    }
    if (opcodes.has_failed()) return {};
    if (rule_.cfa.is_indirect == 0) rule_.cfa = FrameAddress::Of(base_, offset_);
    return rule_;
  }

 private:
  bool Run(uint8_t opcode, Opcodes& opcodes) {
    const int64_t low_count = (opcode & 7) + 1;
    if (opcode < 0x80) return Move((opcode < 0x40 ? 4 : -4) * int64_t{(opcode & 0x3F) + 1});
    if (opcode < 0x90) return Pop(((opcode & 0x0FU) << 8 | opcodes.Take()) << 4);
    if (opcode < 0xA0) {
      base_ = FrameAddress::BaseOf(opcode & 0x0F);
      offset_ = 0;
      return base_ < rule_.frame_registers.size() &&
             rule_.frame_registers[base_].base == FrameAddress::kUnchanged;
    }
    if (opcode < 0xB0)
      return Pop(((1U << low_count) - 1) << 4 | (opcode >= 0xA8 ? 1U << kLinkRegister : 0));
    if (opcode == 0xB1) return Pop(opcodes.Take());
    if (opcode == 0xB2) return Move(0x204 + 4 * int64_t{opcodes.TakeUnsigned()});
    // The rest pop floating-point registers, in the old form with a word of padding or in the new.
    if (opcode == 0xB3 || opcode == 0xC8 || opcode == 0xC9)
      return Move(8 * int64_t{(opcodes.Take() & 0x0F) + 1} + (opcode == 0xB3 ? 4 : 0));
    if ((opcode & 0xF8) == 0xB8) return Move(8 * low_count + 4);
    return (opcode & 0xF8) == 0xD0 && Move(8 * low_count);
  }

  bool Move(int64_t bytes) {
    offset_ += bytes;
    return true;
  }

  // An empty mask means that the function cannot be unwound.
  bool Pop(uint32_t mask) {
    for (uint32_t rest = mask; rest != 0; rest &= rest - 1, offset_ += sizeof(uint32_t)) {
      const auto number = static_cast<uint64_t>(std::countr_zero(rest));
      const FrameAddress saved = FrameAddress::Of(base_, offset_);
      const size_t base = FrameAddress::BaseOf(number);
      if (base < rule_.frame_registers.size()) rule_.frame_registers[base] = saved;
      if (number == kLinkRegister || number == kProgramCounter) rule_.return_address = saved;
      // Only a signal's frame has the stack pointer saved in it.
      if (number != kStackRegister) continue;
      rule_.cfa = saved;
      rule_.cfa.is_indirect = rule_.cfa.is_signal_frame = 1;
    }
    return mask != 0;
  }

  UnwindRule rule_;
  uint32_t base_ = FrameAddress::kStack;
  int64_t offset_ = 0;
};

}  // namespace

UnwindRule ReadUnwindRule(KernelCopier& copier, AddressRange table, uintptr_t address) {
  const auto word_at = [&](uintptr_t place) { return copier.Read<uint32_t>(place).value_or(0); };
  const uintptr_t entry =
      FindUnwindEntry(table.begin, table.size() / sizeof(uint64_t), address,
                      [&](uintptr_t place) { return TargetOf(place, word_at(place)); });
  const uintptr_t second = entry + sizeof(uint32_t);
  const uint32_t word = word_at(second);
  if (word <= kCannotUnwind) return {};
  Opcodes opcodes(copier, (word & kIsCompact) != 0 ? second : TargetOf(second, word));
  return RuleBuilder().Build(opcodes);
}

}  // namespace tfmon
