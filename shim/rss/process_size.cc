#include "shim/rss/process_size.h"

#include "buffer/os/pages.h"
#include "buffer/os/short_file.h"

namespace tfmon {

ProcessSize MeasureProcess(Process& process) {
  auto text = ReadShortFile<128>("/proc/self/statm");
  const char* next = text.data();
  const auto bytes = [&] { return TakeInteger(next) * static_cast<int64_t>(PageBytes()); };
  ProcessSize size{bytes(), bytes()};
  size.anonymous_bytes = size.resident_bytes - bytes();
  if (size.resident_bytes == 0) return {};
  process.highest_seen_rss_bytes.Raise(size.resident_bytes);
  process.highest_seen_anonymous_bytes.Raise(size.anonymous_bytes);
  return size;
}

void RecordHighestRss(Process& process) {
  MeasureProcess(process);
  if (const auto kibibytes = NumberAfter(ReadMemoryStatus().data(), "\nVmHWM:")) {
    process.highest_rss_bytes.Set(*kibibytes * 1024);
  }
}

}  // namespace tfmon
