#include "buffer/os/process_size.h"

#include "buffer/os/pages.h"
#include "buffer/os/short_file.h"

namespace tfmon {

ProcessSize ReadProcessSize(const char* status_path, const char* statm_path) {
  // The lines about memory follow a list of groups of any length.
  const auto text = ReadShortFile<1536>(status_path, "\nThreads:");
  // The keys are asked for in the kernel's order, so the text is searched once.
  const char* next = text.data();
  const auto bytes_after = [&](const char* key) -> int64_t {
    const char* found = std::strstr(next, key);
    if (found == nullptr) return 0;
    next = found + std::strlen(key);
    return TakeInteger(next) * 1024;
  };
  ProcessSize size;
  size.mapped_bytes = bytes_after("VmSize:");
  size.high_water_bytes = bytes_after("VmHWM:");
  size.resident_bytes = bytes_after("VmRSS:");
  size.anonymous_bytes = bytes_after("RssAnon:");
  size.shared_memory_bytes = bytes_after("RssShmem:");
  size.swapped_bytes = bytes_after("VmSwap:");
  size.threads = NumberAfter(next, "Threads:").value_or(0);
  if (size.resident_bytes == 0 || size.anonymous_bytes != 0) return size;
  // Before Linux 4.5 only statm tells the pages of files from the rest.
  const auto pages = ReadShortFile<128>(statm_path);
  next = pages.data();
  TakeInteger(next);
  const int64_t resident_pages = TakeInteger(next);
  size.anonymous_bytes = (resident_pages - TakeInteger(next)) * static_cast<int64_t>(PageBytes());
  return size;
}

}  // namespace tfmon
