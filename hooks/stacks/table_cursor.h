// Reads the numbers of an unwind table, of either format, through the kernel.
#pragma once

#include <cstdint>
#include <optional>

#include "buffer/os/kernel_copier.h"

namespace tfmon {

// After a read fails, every later one gives 0.
class TableCursor {
 public:
  TableCursor(KernelCopier& copier, uintptr_t address) : copier_(copier), address_(address) {}

  uintptr_t address() const { return address_; }
  bool has_failed() const { return address_ == 0; }
  void Fail() { address_ = 0; }
  void Skip(uint64_t bytes) { address_ += has_failed() ? 0 : bytes; }

  template <class Number>
  Number Take() {
    const std::optional<Number> number = copier_.Read<Number>(address_);
    address_ = number ? address_ + sizeof(Number) : 0;
    return number.value_or(0);
  }

  // These two read LEB128.
  uint64_t TakeUnsigned() { return TakeGroups(false); }
  int64_t TakeSigned() { return static_cast<int64_t>(TakeGroups(true)); }

 private:
  uint64_t TakeGroups(bool is_signed) {
    uint64_t number = 0;
    for (int shift = 0; shift < 63; shift += 7) {
      const auto byte = Take<uint8_t>();
      number |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80)
        return is_signed && byte >= 0x40 ? number | ~uint64_t{0} << (shift + 7) : number;
    }
    Fail();
    return 0;
  }

  KernelCopier& copier_;
  uintptr_t address_;
};

// Both formats list functions in order, in entries of two 32-bit words. Returns the address of the
// last entry whose function starts at or before `address`, or 0. start_of(entry) gives that start.
template <class StartOf>
uintptr_t FindUnwindEntry(uintptr_t first, size_t count, uintptr_t address, StartOf start_of) {
  constexpr size_t kEntryBytes = 8;
  uintptr_t found = 0;
  while (count != 0) {
    const uintptr_t middle = first + count / 2 * kEntryBytes;
    if (start_of(middle) <= address) {
      found = middle;
      first = middle + kEntryBytes;
      count -= count / 2 + 1;
    } else {
      count /= 2;
    }
  }
  return found;
}

}  // namespace tfmon
