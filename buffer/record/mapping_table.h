// The ranges that came through mmap, and whose they are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "buffer/format/records.h"
#include "buffer/os/file_version.h"
#include "buffer/os/pages.h"
#include "buffer/os/sync.h"

namespace tfmon {

enum class MappingUse : uint8_t { kAnonymous, kFile, kStack, kAllocator };

// The file behind a mapping, as it was when it was mapped.
struct MappedFile {
  FileVersion version;   // Its device and inode are 0 if the file is not known.
  uintptr_t origin = 0;  // The address that the file's first byte would have.
  bool is_writable = false;
  int descriptor = -1;  // The program's own, which it may have closed or reused since.
};

struct Mapping {
  AddressRange range;
  AccountId account = 0;  // 0: not counted.
  MappingUse use = MappingUse::kAnonymous;
  MappedFile file;
};

// The caller holds mutex().
class MappingTable {
 public:
  static constexpr size_t kMaxMappings = size_t{1} << 24;

  // The range must be free. False if the table is full.
  bool Add(const Mapping& mapping);
  // Cuts out the lowest piece of a mapping that lies in the range. False if there is none.
  bool RemoveFirstPart(AddressRange range, Mapping& part, bool& is_last_part);
  void Close();

  std::optional<Mapping> Find(uintptr_t address) const;
  std::optional<Mapping> FirstEndingAfter(uintptr_t address) const;

  Mutex<LockRank::kMappings>& mutex() { return mutex_; }

 private:
  using ByEnd = std::map<uintptr_t, Mapping>;

  Mutex<LockRank::kMappings> mutex_;
  ByEnd* mappings_ = nullptr;
};

}  // namespace tfmon
