#include "hooks/inspect/capture.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>

#include "buffer/file/sealing.h"
#include "buffer/format/snapshot.h"
#include "hooks/process/monitor.h"

namespace tfmon::inspect {

void BeginCapture(const Target& target) {
  constexpr uint32_t kGranuleShift = 4;
  if (!g_recorder.Open(kGranuleShift)) throw TargetError("there is no memory for a capture");
  const TargetIdentity& identity = target.identity();
  Header& header = g_recorder.header();
  header.pid = identity.pid;
  header.program = g_recorder.catalog.InternName(identity.program);
  header.command_line = g_recorder.catalog.InternName(identity.command_line);
  header.started_unix_nanoseconds = identity.unix_nanoseconds;
  header.stack_min_bytes = kUnknown;
  // No writer will ever add to it.
  header.has_exited = 1;
  header.limitations = BitOf(Limitation::kSnapshot) | BitOf(Limitation::kMallocUnseen);
  g_recorder.catalog.FindFact(FactKey::kPointerBytes)
      ->value.Set(static_cast<int64_t>(identity.word_bytes));
}

void RecordBreakdown(const Target& target, Breakdown breakdown, int64_t unknown_parts) {
  Header& header = g_recorder.header();
  const int64_t anonymous_bytes = breakdown.anonymous_bytes.Get().value_or(0);
  breakdown.moment = Moment::kSnapshot;
  breakdown.ticks = header.clock_start.ticks;
  breakdown.live_interpreters = header.cycles.interpreters_created;
  header.highest_seen_anonymous_bytes.Set(anonymous_bytes);
  if (const auto& figures = target.kernel_figures()) {
    // The kernel's counter also has any model or library that lies on a tmpfs.
    int64_t shareable_bytes = 0;
    for (const TargetRegion& region : target.regions())
      shareable_bytes += region.is_shared && region.is_writable ? region.resident_bytes : 0;
    const int64_t footprint = anonymous_bytes + figures->size.swapped_bytes +
                              std::min(shareable_bytes, figures->size.shared_memory_bytes);
    header.footprint_bytes.Set(footprint);
    header.highest_footprint_bytes.Set(footprint);
    header.highest_rss_bytes.Set(figures->size.high_water_bytes);
    header.high_water_bytes.Set(figures->size.high_water_bytes);
    breakdown.pss_bytes.Set(figures->proportional_bytes);
    breakdown.private_bytes.Set(figures->private_bytes);
    breakdown.swapped_bytes.Set(figures->size.swapped_bytes);
  } else {
    g_recorder.storage.Note(Limitation::kFromCore);
    breakdown.estimated_bytes.Set(breakdown.rss_bytes);
  }
  for (const auto kept : kKeptBreakdowns) (header.*kept).Set(breakdown);
  g_recorder.catalog.FindFact(FactKey::kUnknownParts)->value.Set(unknown_parts);
}

int WriteCapture(const std::string& path) {
  return ReplaceFile(path,
                     [](const File& file) { return WriteSealed(g_recorder.storage, file, 0); });
}

std::string ChooseOutput(const Target& target, const std::string& asked) {
  if (!asked.empty()) {
    const std::optional<Stat> status = StatusAt(asked.c_str());
    if (!status || (S_ISREG(status->st_mode) && status->st_size == 0)) return asked;
    std::array<char, kMagic.size()> start{};
    const File file = S_ISREG(status->st_mode) ? File(asked.c_str(), O_RDONLY) : File();
    if (!file.Read(start.data(), start.size(), 0) || start != kMagic)
      throw TargetError(asked + " exists and is not a capture; name another file");
    if (file.IsLockedByWriter())
      throw TargetError(asked + " is the capture of a running process; name another file");
    return asked;
  }
  std::string stem = target.identity().program;
  std::ranges::replace_if(
      stem, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  stem += '.' + std::to_string(target.identity().pid) + ".snapshot";
  for (int number = 1;; ++number) {
    std::string path = stem + std::to_string(number) + ".tfmon";
    if (!StatusAt(path.c_str())) return path;
  }
}

}  // namespace tfmon::inspect
