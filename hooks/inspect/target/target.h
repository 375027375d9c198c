// The memory of what `tfmon inspect` reads: a running process, a core file or a dump.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "buffer/file/file_io.h"
#include "buffer/os/process_size.h"
#include "hooks/inspect/target/range_set.h"

namespace tfmon::inspect {

// One line for the user, which names the target and the cause.
class TargetError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Is told how many of all the bytes have been read.
using ShowProgress = std::function<void(uint64_t done, uint64_t total)>;

// One mapping.
struct TargetRegion {
  Range range;
  bool is_accessible = true;
  bool is_writable = false;
  bool is_shared = false;
  std::string name;  // A path, "[heap]" and the like, or nothing.
  uint64_t file_offset = 0;
  int64_t resident_bytes = 0;   // In a core, only the anonymous ones are known.
  int64_t anonymous_bytes = 0;  // Of a file's mapping, the pages that the program has written.

  // The kernel lists shared anonymous memory as a deleted /dev/zero.
  bool IsFile() const { return name.starts_with('/') && !name.starts_with("/dev/zero"); }
  bool IsPrivateAnonymous() const { return !IsFile() && !is_shared && !name.starts_with("[v"); }
};

// The kernel's figures, which only a running process has.
struct KernelFigures {
  ProcessSize size;
  int64_t proportional_bytes = 0;
  int64_t private_bytes = 0;
};

struct TargetIdentity {
  uint32_t pid = 0;
  std::string program;
  std::string command_line;
  size_t word_bytes = sizeof(void*);
  uint64_t page_bytes = 4096;
  uint64_t entry_point = 0;      // An address in the program's own file, or 0.
  int64_t unix_nanoseconds = 0;  // The moment that the memory is of.
  // Only a running process has these three.
  std::string root;         // Where its own "/" can be reached.
  std::string environment;  // As it was at the start. A null ends each variable.
  uid_t user = 0;
};

// A subclass's constructor lists the regions, and its ReadStored gives their bytes.
class Target {
 public:
  virtual ~Target() = default;

  const TargetIdentity& identity() const { return identity_; }
  const std::optional<KernelFigures>& kernel_figures() const { return kernel_figures_; }
  // The memory of a running target can change between two reads.
  bool IsRunning() const { return kernel_figures_.has_value(); }

  // They are disjoint, and in the order of their addresses.
  std::span<const TargetRegion> regions() const { return regions_; }
  const TargetRegion* RegionAt(uint64_t address) const;
  // The anonymous pages that were resident when the target was opened. A search of memory should
  // keep to these. A core does not say which they were, so it gives those that are not all zeros.
  const RangeSet& resident() const { return resident_; }

  // Returns false unless all of the bytes can be read. An untouched page reads as zeros, and a
  // file's page that the target does not hold is read from the file.
  bool Read(uint64_t address, std::span<std::byte> bytes) const;
  template <class Item>
  std::optional<Item> Read(uint64_t address) const {
    Item item{};
    return Read(address, std::as_writable_bytes(std::span(&item, 1))) ? std::optional(item)
                                                                      : std::nullopt;
  }

  // Where the region's file can be opened. It is empty if the file is gone or has changed.
  virtual std::string PathOf(const TargetRegion& /*region*/) const { return {}; }
  // Where the heap that begins at this address ends by now, if that can have changed.
  virtual std::optional<uint64_t> PresentEndOfHeap(uint64_t /*begin*/) const { return {}; }
  // Throws TargetError if the target has gone since it was opened.
  virtual void CheckPresent() const {}

 protected:
  // A stretch of memory that is all in the target itself, or all absent from it.
  struct Stretch {
    uint64_t bytes = 0;  // 0: it cannot be read.
    bool is_stored = false;
  };

  // Gives the first stretch of the range, and copies it to `out` if it is stored.
  virtual Stretch ReadStored(Range range, std::byte* out) const = 0;
  // Whether an absent page of this anonymous region is known to hold only zeros.
  virtual bool IsZeroWhereAbsent(const TargetRegion& region) const { return !region.is_shared; }
  // Takes the entry point and the size of a page from the kernel's auxiliary vector. Returns an
  // address in the main thread's stack, or 0.
  uint64_t ReadAuxiliaryVector(std::string_view vector);

  TargetIdentity identity_;
  std::optional<KernelFigures> kernel_figures_;
  std::vector<TargetRegion> regions_;
  RangeSet resident_;

 private:
  bool ReadAbsent(uint64_t address, std::span<std::byte> bytes) const;
  bool ReadFile(const TargetRegion& region, uint64_t address, std::span<std::byte> bytes) const;

  mutable std::map<std::string, File> files_;  // By the name of their regions.
};

// The little-endian word of 4 or 8 bytes with that index, or 0 past the end.
uint64_t WordAt(std::string_view bytes, size_t index, size_t word_bytes);

}  // namespace tfmon::inspect
