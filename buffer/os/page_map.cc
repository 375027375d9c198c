#include "buffer/os/page_map.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace tfmon {
namespace {

// The bits of an entry's highest byte.
constexpr int kFlagShift = 56;
constexpr unsigned kPagePresent = 0x80;
constexpr unsigned kPageSwapped = 0x40;
constexpr unsigned kPageOfFile = 0x20;
constexpr unsigned kPageIsGuard = 0x04;
constexpr unsigned kPageExclusive = 0x01;

// Reading ahead serves a library's segments, or a run of blocks, with one system call.
constexpr size_t kLeastEntries = 128;

// One addition counts a page: the sum has a field for each member of PageBytesByState.
constexpr int kFieldBits = 12;
static_assert(PageMap::kWindowPages < 1 << kFieldBits);
constexpr std::array<uint64_t, 256> kIncrementByFlags = [] {
  std::array<uint64_t, 256> increments{};
  for (unsigned flags = 0; flags < increments.size(); ++flags) {
    if ((flags & kPagePresent) != 0) {
      const int field =
          ((flags & kPageOfFile) != 0 ? 2 : 0) + ((flags & kPageExclusive) != 0 ? 0 : 1);
      increments[flags] = uint64_t{1} << field * kFieldBits;
    } else if ((flags & (kPageSwapped | kPageIsGuard)) == kPageSwapped) {
      increments[flags] = uint64_t{1} << 4 * kFieldBits;
    }
  }
  return increments;
}();

PageBytesByState BytesOfEntries(std::span<const uint64_t> entries, int64_t bytes_each) {
  uint64_t sum = 0;
  // Most runs are all absent or all present, which memcmp finds several times as quickly.
  if (std::memcmp(entries.data(), entries.data() + 1, entries.size_bytes() - sizeof(uint64_t)) ==
      0) {
    sum = kIncrementByFlags[entries[0] >> kFlagShift] * entries.size();
  } else {
#pragma GCC unroll 8
    for (const uint64_t entry : entries) sum += kIncrementByFlags[entry >> kFlagShift];
  }
  const auto field = [&](int index) {
    return static_cast<int64_t>(sum >> index * kFieldBits & ((1 << kFieldBits) - 1)) * bytes_each;
  };
  return {field(0), field(1), field(2), field(3), field(4)};
}

}  // namespace

PageBytesByState& PageBytesByState::operator+=(const PageBytesByState& other) {
  private_anonymous += other.private_anonymous;
  shared_anonymous += other.shared_anonymous;
  private_file += other.private_file;
  shared_file += other.shared_file;
  swapped += other.swapped;
  return *this;
}

PageMap::~PageMap() {
  if (file_ >= 0) close(file_);
}

bool PageMap::IsReadable() {
  if (!std::exchange(has_tried_, true)) file_ = open64(path_, O_RDONLY | O_CLOEXEC);
  return file_ >= 0;
}

std::span<const uint64_t> PageMap::EntriesFrom(uintptr_t page, size_t wanted) {
  if (page - first_page_ >= entries_.size()) {
    if (!IsReadable()) return {};
    const size_t count = std::clamp(wanted, kLeastEntries, kWindowPages);
    if (buffer_.size() < count) buffer_.resize(count == kLeastEntries ? count : kWindowPages);
    const size_t length =
        std::max<ssize_t>(pread64(file_, buffer_.data(), count * sizeof(uint64_t),
                                  static_cast<off64_t>(uint64_t{page} * sizeof(uint64_t))),
                          0);
    bytes_read_ += length;
    entries_ = std::span(buffer_).first(length / sizeof(uint64_t));
    first_page_ = page;
  }
  const auto rest = entries_.subspan(page - first_page_);
  return rest.first(std::min(wanted, rest.size()));
}

std::optional<PageBytesByState> PageMap::Count(AddressRange range) {
  const auto page_bytes = static_cast<int64_t>(PageBytes());
  const uintptr_t end_page = (range.end - 1) / page_bytes + 1;
  PageBytesByState bytes;
  for (uintptr_t page = range.begin / page_bytes; page < end_page;) {
    const std::span<const uint64_t> entries = EntriesFrom(page, end_page - page);
    if (entries.empty()) return std::nullopt;
    bytes += BytesOfEntries(entries, page_bytes);
    if (const uintptr_t begin = page * page_bytes; begin < range.begin)
      bytes += BytesOfEntries(entries.first(1), -static_cast<int64_t>(range.begin - begin));
    page += entries.size();
    if (const uintptr_t beyond = page * page_bytes - range.end; page == end_page && beyond != 0)
      bytes += BytesOfEntries(entries.last(1), -static_cast<int64_t>(beyond));
  }
  return bytes;
}

bool PageMap::IsGuard(uintptr_t address, bool may_be_swapped) {
  const std::span<const uint64_t> entry = EntriesFrom(address / PageBytes(), 1);
  return !entry.empty() && (entry[0] >> kFlagShift &
                            (may_be_swapped ? kPageIsGuard : kPageIsGuard | kPageSwapped)) != 0;
}

}  // namespace tfmon
