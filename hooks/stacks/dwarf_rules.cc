// Reads unwind rules from DWARF's call frame information, as .eh_frame holds it.
#include <string>

#include "hooks/stacks/table_cursor.h"
#include "hooks/stacks/unwind_rule.h"

namespace tfmon {
namespace {

// Pointer encodings, DW_EH_PE_*.
enum Encoding : uint8_t {
  kNativeWord = 0x00,
  kUnsigned4 = 0x03,
  kUnsigned8 = 0x04,
  kSigned4 = 0x0B,
  kSigned8 = 0x0C,
  kFromItself = 0x10,
  kFromTable = 0x30,
};

// Instructions, DW_CFA_*. The last three have an operand in their low six bits.
enum Instruction : uint8_t {
  kNop = 0x00,
  kAdvance1 = 0x02,
  kAdvance2 = 0x03,
  kAdvance4 = 0x04,
  kOffsetExtended = 0x05,
  kRestoreExtended = 0x06,
  kUndefined = 0x07,
  kSameValue = 0x08,
  kInRegister = 0x09,
  kRememberState = 0x0A,
  kRestoreState = 0x0B,
  kDefineCfa = 0x0C,
  kDefineCfaRegister = 0x0D,
  kDefineCfaOffset = 0x0E,
  kDefineCfaExpression = 0x0F,
  kExpression = 0x10,
  kOffsetSigned = 0x11,
  kDefineCfaSigned = 0x12,
  kDefineCfaOffsetSigned = 0x13,
  kValueExpression = 0x16,
  kNegateSigning = 0x2D,
  kArgumentsSize = 0x2E,
  kAdvance = 0x40,
  kOffset = 0x80,
  kRestore = 0xC0,
};

uintptr_t TakeEncoded(TableCursor& cursor, uint8_t encoding) {
  const uintptr_t base = (encoding & 0x70) == kFromItself ? cursor.address() : 0;
  switch (encoding & 0x0F) {
    case kNativeWord:
      return base + cursor.Take<uintptr_t>();
    case kUnsigned4:
      return base + cursor.Take<uint32_t>();
    case kSigned4:
      return base + cursor.Take<int32_t>();
    case kUnsigned8:
    case kSigned8:
      return base + cursor.Take<uint64_t>();
    default:
      cursor.Fail();
      return 0;
  }
}

// What the entries of several functions share: a CIE.
struct CommonEntry {
  AddressRange instructions;
  uint64_t code_unit = 0;
  int64_t data_unit = 0;
  uint64_t return_register = 0;
  uint8_t encoding = kNativeWord;
  bool has_augmentation = false;
  bool is_signal_frame = false;
};

std::optional<CommonEntry> ReadCommonEntry(KernelCopier& copier, uintptr_t address) {
  constexpr size_t kMostLetters = 8;
  TableCursor cursor(copier, address);
  const uintptr_t end = address + sizeof(uint32_t) + cursor.Take<uint32_t>();
  if (cursor.Take<uint32_t>() != 0) return std::nullopt;
  const auto version = cursor.Take<uint8_t>();
  const std::string letters =
      copier.ReadText(reinterpret_cast<const char*>(cursor.address()), kMostLetters);
  cursor.Skip(letters.size() + 1);
  CommonEntry common{
      .code_unit = cursor.TakeUnsigned(),
      .data_unit = cursor.TakeSigned(),
      .return_register = version == 1 ? cursor.Take<uint8_t>() : cursor.TakeUnsigned(),
      .has_augmentation = letters.starts_with('z')};
  const uint64_t augmentation_bytes = common.has_augmentation ? cursor.TakeUnsigned() : 0;
  common.instructions = {static_cast<uintptr_t>(cursor.address() + augmentation_bytes), end};
  for (const char letter : letters) {
    if (letter == 'R') common.encoding = cursor.Take<uint8_t>();
    if (letter == 'L') cursor.Skip(1);
    if (letter == 'P') TakeEncoded(cursor, cursor.Take<uint8_t>());
    if (letter == 'S') common.is_signal_frame = true;
  }
  if (cursor.has_failed() || (!letters.empty() && !common.has_augmentation)) return std::nullopt;
  return common;
}

// Understands the expressions of signal frames and of realigned stacks: a register plus an offset,
// perhaps followed by a load.
FrameAddress TakeExpression(TableCursor& cursor) {
  constexpr uint8_t kRegisterPlusOffset = 0x70;
  constexpr uint8_t kLoad = 0x06;
  constexpr uint8_t kRegisterCount = 32;
  const uint64_t bytes = cursor.TakeUnsigned();
  TableCursor expression = cursor;
  cursor.Skip(bytes);
  const uint8_t number = expression.Take<uint8_t>() - kRegisterPlusOffset;
  if (number >= kRegisterCount) return {};
  FrameAddress address = FrameAddress::Of(FrameAddress::BaseOf(number), expression.TakeSigned());
  if (expression.address() == cursor.address()) return address;
  address.is_indirect = 1;
  const bool is_load = expression.Take<uint8_t>() == kLoad;
  return is_load && expression.address() == cursor.address() ? address : FrameAddress{};
}

// Runs a function's instructions up to one address.
class RuleBuilder {
 public:
  RuleBuilder(KernelCopier& copier, const CommonEntry& common, uint64_t offset_in_function)
      : copier_(copier), common_(common), wanted_(offset_in_function) {}

  UnwindRule Build(AddressRange instructions) {
    if (!Run(common_.instructions)) return {};
    initial_ = rule_;
    if (!Run(instructions)) return {};
    rule_.cfa.is_signal_frame = common_.is_signal_frame ? 1 : 0;
    return rule_;
  }

 private:
  bool Run(AddressRange instructions) {
    TableCursor cursor(copier_, instructions.begin);
    while (instructions.Contains(cursor.address()) && reached_ <= wanted_) RunOne(cursor);
    return !cursor.has_failed();
  }

  // Gives a spare for a register that is not followed.
  FrameAddress& SavedIn(UnwindRule& rule, uint64_t number) {
    if (number == common_.return_register) return rule.return_address;
    const size_t base = FrameAddress::BaseOf(number);
    return base < rule.frame_registers.size() ? rule.frame_registers[base] : spare_;
  }

  void SaveAt(uint64_t number, int64_t units) {
    SavedIn(rule_, number) = FrameAddress::Of(FrameAddress::kCfa, units * common_.data_unit);
  }
  void Restore(uint64_t number) { SavedIn(rule_, number) = SavedIn(initial_, number); }
  void Advance(uint64_t units) { reached_ += units * common_.code_unit; }
  void SetCfa(uint32_t base, int64_t offset) { rule_.cfa = FrameAddress::Of(base, offset); }

  void RunOne(TableCursor& cursor) {
    const auto byte = cursor.Take<uint8_t>();
    const uint8_t operand = byte & 0x3F;
    const auto take_offset = [&] { return static_cast<int64_t>(cursor.TakeUnsigned()); };
    switch (byte >= kAdvance ? byte - operand : byte) {
      case kNop:
      case kNegateSigning:
        return;
      case kAdvance:
        return Advance(operand);
      case kAdvance1:
        return Advance(cursor.Take<uint8_t>());
      case kAdvance2:
        return Advance(cursor.Take<uint16_t>());
      case kAdvance4:
        return Advance(cursor.Take<uint32_t>());
      case kOffset:
        return SaveAt(operand, take_offset());
      case kRestore:
        return Restore(operand);
      case kRememberState:
        if (depth_ == remembered_.size()) return cursor.Fail();
        remembered_[depth_++] = rule_;
        return;
      case kRestoreState:
        if (depth_ == 0) return cursor.Fail();
        rule_ = remembered_[--depth_];
        return;
      case kDefineCfaOffset:
        return SetCfa(rule_.cfa.base, take_offset());
      case kDefineCfaOffsetSigned:
        return SetCfa(rule_.cfa.base, cursor.TakeSigned() * common_.data_unit);
      case kDefineCfaExpression:
        rule_.cfa = TakeExpression(cursor);
        return;
      default:
        return RunOnRegister(byte, cursor.TakeUnsigned(), cursor);
    }
  }

  // These instructions have a register's number as their first operand.
  void RunOnRegister(uint8_t instruction, uint64_t number, TableCursor& cursor) {
    FrameAddress& saved = SavedIn(rule_, number);
    switch (instruction) {
      case kArgumentsSize:
        return;
      case kOffsetExtended:
        return SaveAt(number, static_cast<int64_t>(cursor.TakeUnsigned()));
      case kOffsetSigned:
        return SaveAt(number, cursor.TakeSigned());
      case kRestoreExtended:
        return Restore(number);
      case kDefineCfa:
        return SetCfa(FrameAddress::BaseOf(number), static_cast<int64_t>(cursor.TakeUnsigned()));
      case kDefineCfaSigned:
        return SetCfa(FrameAddress::BaseOf(number), cursor.TakeSigned() * common_.data_unit);
      case kDefineCfaRegister:
        return SetCfa(FrameAddress::BaseOf(number), rule_.cfa.offset);
      case kSameValue:
        saved = FrameAddress::Of(FrameAddress::kUnchanged, 0);
        return;
      case kExpression:
        saved = TakeExpression(cursor);
        if (saved.is_indirect != 0) saved = {};
        return;
      case kValueExpression:
        TakeExpression(cursor);
        break;
      case kInRegister:
        cursor.TakeUnsigned();
        break;
      case kUndefined:
        break;
      default:
        cursor.Fail();
    }
    saved = {};
  }

  KernelCopier& copier_;
  const CommonEntry& common_;
  uint64_t wanted_;
  uint64_t reached_ = 0;
  UnwindRule rule_;
  UnwindRule initial_;
  FrameAddress spare_;
  std::array<UnwindRule, 4> remembered_;
  size_t depth_ = 0;
};

// Returns the address of the FDE that may cover the address, or 0.
uintptr_t FindFunctionEntry(KernelCopier& copier, uintptr_t table, uintptr_t address) {
  TableCursor cursor(copier, table);
  const auto version = cursor.Take<uint8_t>();
  const auto frames_encoding = cursor.Take<uint8_t>();
  const auto count_encoding = cursor.Take<uint8_t>();
  if (version != 1 || cursor.Take<uint8_t>() != (kFromTable | kSigned4)) return 0;
  TakeEncoded(cursor, frames_encoding);
  const size_t count = TakeEncoded(cursor, count_encoding);
  const auto target_of = [&](uintptr_t word) {
    return table + copier.Read<int32_t>(word).value_or(0);
  };
  const uintptr_t entry = FindUnwindEntry(cursor.address(), count, address, target_of);
  return entry != 0 ? target_of(entry + sizeof(int32_t)) : 0;
}

}  // namespace

UnwindRule ReadUnwindRule(KernelCopier& copier, AddressRange table, uintptr_t address) {
  const uintptr_t entry = FindFunctionEntry(copier, table.begin, address);
  TableCursor cursor(copier, entry);
  const uintptr_t after_length = entry + sizeof(uint32_t);
  const uintptr_t end = after_length + cursor.Take<uint32_t>();
  const std::optional<CommonEntry> common =
      ReadCommonEntry(copier, after_length - cursor.Take<uint32_t>());
  if (!common) return {};
  const uintptr_t start = TakeEncoded(cursor, common->encoding);
  const uintptr_t bytes = TakeEncoded(cursor, common->encoding & 0x0F);
  if (common->has_augmentation) cursor.Skip(cursor.TakeUnsigned());
  if (cursor.has_failed() || address - start >= bytes) return {};
  return RuleBuilder(copier, *common, address - start).Build({cursor.address(), end});
}

}  // namespace tfmon
