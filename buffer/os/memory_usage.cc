#include "buffer/os/memory_usage.h"

#include <sys/resource.h>

#include "buffer/os/process_size.h"

namespace tfmon {

// What mallinfo and mallinfo2 return. The second came with glibc 2.33, and is bound at load time.
template <class Count>
struct HeapInfo {
  Count arena, free_chunks, fast_chunks, mapped_chunks, mapped, unused, fast, in_use, free, top;
};
[[gnu::visibility("default")]] HeapInfo<unsigned> ReadHeapInfo() asm("mallinfo");
[[gnu::weak, gnu::visibility("default")]] HeapInfo<size_t> ReadWideHeapInfo() asm("mallinfo2");

namespace {

struct Kibibytes {
  int64_t highest_resident = 0;
  int64_t swapped = 0;
};

Kibibytes ReadStatus() {
  const ProcessSize size = ReadProcessSize();
  if (size.high_water_bytes != 0) return {size.high_water_bytes / 1024, size.swapped_bytes / 1024};
  // ru_maxrss is only the fallback. It carries over the peak of the program that ran before an
  // exec, and getrusage visits every thread.
  rusage usage{};
  return {getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_maxrss : MemoryUsage::kNotKnown,
          MemoryUsage::kNotKnown};
}

int64_t Combine(int64_t first, int sign, int64_t second) {
  const bool is_known = first != MemoryUsage::kNotKnown && second != MemoryUsage::kNotKnown;
  return is_known ? first + sign * second : MemoryUsage::kNotKnown;
}

MemoryUsage Combine(const MemoryUsage& first, int sign, const MemoryUsage& second) {
  return {Combine(first.mem_footprint_kb, sign, second.mem_footprint_kb),
          Combine(first.total_allocated_bytes, sign, second.total_allocated_bytes),
          Combine(first.in_use_allocated_bytes, sign, second.in_use_allocated_bytes),
          Combine(first.private_footprint_bytes, sign, second.private_footprint_bytes)};
}

}  // namespace

bool MemoryUsage::IsSupported() { return true; }

MemoryUsage MemoryUsage::operator+(const MemoryUsage& other) const {
  return Combine(*this, 1, other);
}

MemoryUsage MemoryUsage::operator-(const MemoryUsage& other) const {
  return Combine(*this, -1, other);
}

MemoryUsage GetMemoryUsage(bool reads_glibc_heap) {
  constexpr int64_t kNotKnown = MemoryUsage::kNotKnown;
  const Kibibytes status = ReadStatus();
  const int64_t footprint = Combine(status.highest_resident, 1, status.swapped);
  MemoryUsage usage{status.highest_resident, kNotKnown, kNotKnown,
                    footprint != kNotKnown ? footprint * 1024 : kNotKnown};
  if (!reads_glibc_heap) return usage;
  const auto take = [&](const auto& heap) {
    usage.total_allocated_bytes = static_cast<int64_t>(heap.arena);
    usage.in_use_allocated_bytes =
        static_cast<int64_t>(heap.in_use) + static_cast<int64_t>(heap.mapped);
  };
  ReadWideHeapInfo != nullptr ? take(ReadWideHeapInfo()) : take(ReadHeapInfo());
  return usage;
}

}  // namespace tfmon
