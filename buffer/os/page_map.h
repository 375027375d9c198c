// Reads the state of the process's own pages from /proc/self/pagemap. mincore would be simpler, but
// systemd's usual sandbox kills for it, and it counts the shared zero page, which is in no RSS.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "buffer/os/pages.h"

namespace tfmon {

struct PageBytesByState {
  int64_t private_anonymous = 0;
  // Shared since a fork, or the zero page. The kernel marks both alike.
  int64_t shared_anonymous = 0;
  int64_t private_file = 0;
  int64_t shared_file = 0;
  int64_t swapped = 0;

  int64_t Present() const {
    return private_anonymous + shared_anonymous + private_file + shared_file;
  }
  PageBytesByState& operator+=(const PageBytesByState& other);
};

// It reads ahead, so it is quickest when it is asked in the order of addresses.
class PageMap {
 public:
  static constexpr const char* kOwnPath = "/proc/self/pagemap";
  // The most pages in one system call, for which the kernel needs about 20 microseconds.
  static constexpr size_t kWindowPages = 1024;

  explicit PageMap(const char* path = kOwnPath) : path_(path) {}
  ~PageMap();
  PageMap(const PageMap&) = delete;
  PageMap& operator=(const PageMap&) = delete;

  // The file is closed to a process that has changed its user.
  bool IsReadable();
  // A page counts as far as it lies in the range. Gives none if the file cannot be read.
  std::optional<PageBytesByState> Count(AddressRange range);
  // Whether MADV_GUARD_INSTALL has marked the page. Before Linux 6.15 a mark reads as a swapped
  // page, so it is known only where nothing is swapped.
  bool IsGuard(uintptr_t address, bool may_be_swapped);

  size_t bytes_read() const { return bytes_read_; }

 private:
  // Gives at most `wanted` entries, or none if the file cannot be read.
  std::span<const uint64_t> EntriesFrom(uintptr_t page, size_t wanted);

  const char* path_;
  int file_ = -1;
  bool has_tried_ = false;
  size_t bytes_read_ = 0;
  uintptr_t first_page_ = 0;
  std::vector<uint64_t> buffer_;
  std::span<const uint64_t> entries_;
};

}  // namespace tfmon
