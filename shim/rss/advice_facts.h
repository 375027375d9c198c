// Records what advice must know beside a breakdown: the state of each model's file, the interface
// to its runtime, and a folder for caches. The sampler must be locked.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "buffer/os/process_maps.h"

namespace tfmon {

// One object serves one reading of smaps.
class AdviceFacts {
 public:
  AdviceFacts();

  void Add(const Region& region);
  // Call it if that reading has become the capture's breakdown, which the facts must agree with.
  void Record() const;

 private:
  struct FileMappings {
    int64_t mapped_bytes = 0;
    int64_t resident_bytes = 0;
    int flags = 0;  // Of ModelFileFlag.
  };

  void RecordFile(uint32_t model) const;

  std::unordered_map<std::string, FileMappings> files_;  // Of the models, by path.
};

}  // namespace tfmon
