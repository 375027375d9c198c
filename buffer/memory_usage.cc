#include "buffer/memory_usage.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

namespace tfmon {
namespace {

int64_t SwappedKibibytes() {
  const int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  std::array<char, 2048> text{};
  const ssize_t length = read(file, text.data(), text.size() - 1);
  close(file);
  const char* line = length > 0 ? std::strstr(text.data(), "\nVmSwap:") : nullptr;
  return line != nullptr ? std::strtoll(line + std::strlen("\nVmSwap:"), nullptr, 10) : 0;
}

}  // namespace

bool MemoryUsage::IsSupported() { return true; }

MemoryUsage MemoryUsage::operator+(const MemoryUsage& other) const {
  return {mem_footprint_kb + other.mem_footprint_kb,
          total_allocated_bytes + other.total_allocated_bytes,
          in_use_allocated_bytes + other.in_use_allocated_bytes,
          private_footprint_bytes + other.private_footprint_bytes};
}

MemoryUsage MemoryUsage::operator-(const MemoryUsage& other) const {
  return {mem_footprint_kb - other.mem_footprint_kb,
          total_allocated_bytes - other.total_allocated_bytes,
          in_use_allocated_bytes - other.in_use_allocated_bytes,
          private_footprint_bytes - other.private_footprint_bytes};
}

MemoryUsage GetMemoryUsage() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#if __GLIBC_PREREQ(2, 33)
  const auto heap = mallinfo2();
#else
  const auto heap = mallinfo();
#endif
  return {.mem_footprint_kb = usage.ru_maxrss,
          .total_allocated_bytes = static_cast<int64_t>(heap.arena),
          .in_use_allocated_bytes =
              static_cast<int64_t>(heap.uordblks) + static_cast<int64_t>(heap.hblkhd),
          .private_footprint_bytes = (usage.ru_maxrss + SwappedKibibytes()) * 1024};
}

}  // namespace tfmon
