// Reads a flatbuffer that may be damaged, or may lie in memory that only the kernel can read
// safely.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace tfmon {

// Little-endian memory, in which any address may be unreadable.
class ByteSource {
 public:
  // False unless all of the bytes were copied.
  virtual bool Copy(uint64_t address, void* to, size_t bytes) const = 0;

  // An unsigned number of up to 8 bytes, or 0 if it is unreadable.
  uint64_t Number(uint64_t address, size_t bytes) const {
    uint64_t value = 0;
    return Copy(address, &value, bytes) ? value : 0;
  }
  int32_t Int(uint64_t address) const { return static_cast<int32_t>(Number(address, 4)); }

 protected:
  ~ByteSource() = default;
};

// Bytes at hand, which stand for those from `start` on.
class BytesAt final : public ByteSource {
 public:
  explicit BytesAt(std::string_view bytes, uint64_t start = 0) : bytes_(bytes), start_(start) {}

  bool Copy(uint64_t address, void* to, size_t bytes) const override {
    const uint64_t offset = address - start_;
    if (offset >= bytes_.size() || bytes > bytes_.size() - offset) return false;
    std::memcpy(to, bytes_.data() + offset, bytes);
    return true;
  }

 private:
  std::string_view bytes_;
  uint64_t start_;
};

// A table or a vector. What is unreadable reads as absent, and what is absent as empty or 0.
class FlatObject {
 public:
  FlatObject() = default;
  static FlatObject RootAt(const ByteSource& source, uint64_t start) {
    return FlatObject(&source, start).Follow(0);
  }

  // 0 if it is absent.
  uint64_t address() const { return start_; }

  // These two are for a table.
  FlatObject Field(uint64_t number) const {
    const uint64_t offset = OffsetOf(number);
    return offset != 0 ? Follow(offset) : FlatObject();
  }
  uint32_t Number(uint64_t number, size_t bytes = 4) const {
    const uint64_t offset = OffsetOf(number);
    return offset != 0 ? Read(start_ + offset, bytes) : 0;
  }

  // The rest are for a vector, whose size can be anything.
  uint32_t size() const { return Read(start_, 4); }
  FlatObject operator[](uint64_t index) const {
    return index < size() ? Follow(4 * (1 + index)) : FlatObject();
  }
  int32_t IntAt(uint64_t index) const {
    return static_cast<int32_t>(Read(start_ + 4 * (1 + index), 4));
  }
  std::string Text(size_t most_bytes) const {
    std::string text(std::min<size_t>(size(), most_bytes), '\0');
    if (!text.empty() && !source_->Copy(start_ + 4, text.data(), text.size())) text.clear();
    return text;
  }
  // The root of the flatbuffer that its bytes hold.
  FlatObject Nested() const { return size() != 0 ? Follow(4) : FlatObject(); }

 private:
  FlatObject(const ByteSource* source, uint64_t start) : source_(source), start_(start) {}

  uint32_t Read(uint64_t at, size_t bytes) const {
    return source_ != nullptr ? source_->Number(at, bytes) : 0;
  }
  uint64_t OffsetOf(uint64_t field) const {
    const uint64_t offsets = start_ - static_cast<int32_t>(Read(start_, 4));
    const uint64_t entry = 2 * (2 + field);
    return entry < Read(offsets, 2) ? Read(offsets + entry, 2) : 0;
  }
  FlatObject Follow(uint64_t offset) const {
    return {source_, start_ + offset + Read(start_ + offset, 4)};
  }

  const ByteSource* source_ = nullptr;
  uint64_t start_ = 0;
};

}  // namespace tfmon
