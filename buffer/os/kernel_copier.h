// Reads memory that may be unmapped at any moment, by having the kernel copy it through a pipe.
//
// A test followed by a read would race with other threads. The pipe is the one way to copy that
// works everywhere: sandboxes kill for process_vm_readv, qemu lacks it, and /proc/self/mem is
// closed after a change of user.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "buffer/os/pages.h"

namespace tfmon {

// A copier opens its pipe at the first read and keeps the last window that it copied, so it is made
// for one task. It leaves errno changed.
class KernelCopier {
 public:
  static constexpr size_t kMostBytes = 4 << 20;

  KernelCopier() = default;
  ~KernelCopier();
  KernelCopier(const KernelCopier&) = delete;
  KernelCopier& operator=(const KernelCopier&) = delete;

  // Returns a copy of the bytes, which lasts until the next read, or null if any is unreadable.
  const char* View(uintptr_t address, size_t bytes) {
    if (alive_.Contains(address) && bytes <= alive_.end - address)
      return reinterpret_cast<const char*>(address);
    const bool is_copied = window_.Contains(address) && bytes <= window_.end - address;
    return is_copied || Fill(address, bytes) ? &buffer_[address - window_.begin] : nullptr;
  }

  // Reads the first `bytes` of an item, and leaves the rest zero.
  template <class Item>
  std::optional<Item> Read(uintptr_t address, size_t bytes = sizeof(Item)) {
    const char* copy = View(address, bytes);
    if (copy == nullptr) return std::nullopt;
    Item item{};  // NOLINT(bugprone-invalid-enum-default-initialization): it is overwritten.
    std::memcpy(static_cast<void*>(&item), copy, bytes);
    return item;
  }
  template <class Item>
  std::optional<Item> Read(const Item* guess, size_t bytes = sizeof(Item)) {
    return Read<Item>(reinterpret_cast<uintptr_t>(guess), bytes);
  }

  // Returns a view of the items, which is empty unless all of them can be read.
  template <class Item>
  std::span<const Item> ViewItems(uintptr_t address, size_t count) {
    if (count > kMostBytes / sizeof(Item) || address % alignof(Item) != 0) return {};
    const auto* items = reinterpret_cast<const Item*>(View(address, count * sizeof(Item)));
    return {items, items != nullptr ? count : 0};
  }

  // Reads a C string, cut at `most_bytes`. The result is empty if the string is unreadable.
  std::string ReadText(const char* guess, size_t most_bytes);

  // The caller knows why this range stays mapped, so it is read directly until the next call.
  void SetAlive(AddressRange range) { alive_ = range; }

  // Whether the system has ever refused a pipe, so that readable memory was taken for unreadable.
  static bool WasRefused();

 private:
  bool Fill(uintptr_t address, size_t bytes);
  bool Open();

  std::array<int, 2> pipe_{-1, -1};
  std::unique_ptr<char[]> buffer_;  // NOLINT(modernize-avoid-c-arrays): a vector would throw.
  size_t capacity_ = 0;
  AddressRange window_;
  AddressRange alive_;
};

}  // namespace tfmon
