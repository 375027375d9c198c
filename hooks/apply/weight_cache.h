// The folder of files that take the place of blocks of weights.
//
// A file is named by its content, and is mapped only once every byte has been compared with the
// block. The mapping is private, so a later write copies one page. A stale or corrupt file, or two
// contents with one name, can therefore cost a saving but never change a result.
//
// Truncating a mapped file would crash its users. So a file is read-only, gets its name only when
// it is whole and on the disk, and from then on can only be unlinked. Each mapping and each writer
// holds a shared lock on its file, which keeps it from eviction. No process ever waits for another.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "buffer/file/file_io.h"
#include "buffer/format/applied.h"
#include "buffer/os/pages.h"

namespace tfmon {

struct NotApplied {
  Obstacle obstacle;
  int error = 0;  // As in file_io.h.
};

// The thread must be inside tfmon, with no lock held. No descriptor is kept between calls.
class WeightCache {
 public:
  WeightCache(std::string folder, uint64_t limit_bytes)
      : folder_(std::move(folder)), limit_bytes_(limit_bytes) {}

  // Puts a mapping of an equal file in the place of these whole pages, which no other thread may be
  // writing. If that fails, the pages stay as they are.
  std::optional<NotApplied> Back(AddressRange pages, WeightKind kind) const;

 private:
  File OpenFolder() const;
  bool KeepWithinLimit(const File& folder) const;
  std::optional<NotApplied> Publish(const File& folder, const std::string& name, AddressRange pages,
                                    File& published) const;

  std::string folder_;
  uint64_t limit_bytes_;
};

}  // namespace tfmon
