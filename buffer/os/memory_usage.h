// The process's memory as the system and glibc report it: TFLite's MemoryUsage.
#pragma once

#include <cstdint>

namespace tfmon {

// The figures are signed, so that a difference can be negative.
struct MemoryUsage {
  // A sum or a difference with an unknown figure is unknown too.
  static constexpr int64_t kNotKnown = INT64_MIN;

  static bool IsSupported();

  int64_t mem_footprint_kb = 0;         // The highest RSS so far, in units of 1,024 bytes.
  int64_t total_allocated_bytes = 0;    // glibc's heap, without the blocks that it maps singly.
  int64_t in_use_allocated_bytes = 0;   // glibc's blocks in use, the singly mapped included.
  int64_t private_footprint_bytes = 0;  // The highest RSS plus what is swapped out.

  MemoryUsage operator+(const MemoryUsage& other) const;
  MemoryUsage operator-(const MemoryUsage& other) const;
  bool operator==(const MemoryUsage& other) const = default;
};

// Reading glibc's heap takes its locks and visits every free chunk, so the caller must not be
// inside the allocator. Without that reading, the heap's two figures are unknown.
MemoryUsage GetMemoryUsage(bool reads_glibc_heap = true);

}  // namespace tfmon
