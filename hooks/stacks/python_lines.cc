#include "hooks/stacks/python_lines.h"

namespace tfmon::python {
namespace {

// In 3.10 an entry is two bytes: how many bytes of code it covers, and the change of line.
int LineInPairs(std::span<const uint8_t> table, int line, int offset) {
  constexpr int8_t kNoLine = -128;
  for (; table.size() >= 2; table = table.subspan(2)) {
    const auto change = static_cast<int8_t>(table[1]);
    if (change != kNoLine) line += change;
    offset -= table[0];
    if (offset < 0) return change != kNoLine ? line : 0;
  }
  return 0;
}

// The number is in groups of six bits, and its lowest bit is the sign.
int SignedNumberAt(std::span<const uint8_t> bytes) {
  uint32_t number = 0;
  for (size_t group = 0; group < bytes.size() && group < 5; ++group) {
    number |= (bytes[group] & 0x3FU) << 6 * group;
    if ((bytes[group] & 0x40) == 0) break;
  }
  const auto size = static_cast<int>(number >> 1);
  return (number & 1) != 0 ? -size : size;
}

// From 3.11 only an entry's first byte has the top bit. That byte holds the entry's form, and how
// many instructions of two bytes it covers.
int LineInLocations(std::span<const uint8_t> table, int line, int offset) {
  enum Form : uint8_t { kOneLine = 10, kNoColumns = 13, kLong = 14, kNoLocation = 15 };
  for (size_t index = 0; index < table.size(); ++index) {
    if (table[index] < 0x80) continue;
    const int form = table[index] >> 3 & 0x0F;
    if (form == kNoColumns || form == kLong) line += SignedNumberAt(table.subspan(index + 1));
    if (form >= kOneLine && form < kNoColumns) line += form - kOneLine;
    offset -= 2 * ((table[index] & 7) + 1);
    if (offset < 0) return form != kNoLocation ? line : 0;
  }
  return 0;
}

}  // namespace

int LineAt(int minor_version, std::span<const uint8_t> table, int first_line, int offset) {
  if (offset < 0) return first_line;
  return (minor_version == 10 ? LineInPairs : LineInLocations)(table, first_line, offset);
}

}  // namespace tfmon::python
