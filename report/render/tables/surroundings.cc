#include "report/render/tables/surroundings.h"

#include "report/model/names.h"
#include "report/model/owners.h"
#include "report/strings/units.h"

namespace tfmon::report::tables {

std::string RssText(const Report& report, const Style& style) {
  if (!report.highest.rss_bytes) return "";
  std::string text = std::string("Highest RSS ") +
                     (report.highest.is_rss_exact ? "" : "at least ") +
                     style.Bytes(report.highest.rss_bytes);
  if (const auto& breakdown = report.breakdown; breakdown && breakdown->pss_bytes) {
    text += "; at " + style.Bytes(breakdown->rss_bytes) + ", " +
            style.Bytes(breakdown->anonymous_bytes) + " was anonymous and the PSS " +
            style.Bytes(breakdown->pss_bytes);
  }
  return text + '.';
}

std::string OutsideText(const Report& report, const Style& style) {
  const int64_t least = std::max<int64_t>(report.highest.rss_bytes.value_or(0) / 10, 4'000'000);
  const Outside& outside = report.outside;
  std::vector<std::string> parts;
  for (const auto* breakdown : {&report.latest_breakdown, &report.breakdown}) {
    if (parts.empty() && *breakdown && (*breakdown)->swapped_bytes >= least)
      parts.push_back(style.Bytes((*breakdown)->swapped_bytes) + " of swap");
  }
  if (outside.highest_shared_file_bytes >= least) {
    parts.push_back("up to " + style.Bytes(outside.highest_shared_file_bytes) +
                    " of shared memory in new files of /dev/shm, " +
                    style.Bytes(outside.shared_file_bytes) + " at the last reading");
  }
  if (const auto& cgroup = outside.cgroup) {
    // Other processes make it move too.
    const int64_t growth = cgroup->cache_bytes - cgroup->first_cache_bytes;
    if (growth >= std::max<int64_t>(least, 40'000'000) ||
        (cgroup->limit_bytes && cgroup->bytes > *cgroup->limit_bytes / 2)) {
      parts.push_back("its cgroup used " + style.Bytes(cgroup->bytes) +
                      (cgroup->limit_bytes ? " of " + style.Bytes(cgroup->limit_bytes) : "") +
                      ", with " + style.Bytes(cgroup->cache_bytes) + " of page cache" +
                      (growth >= least ? ", which grew by " + style.Bytes(growth) : ""));
    }
  }
  return parts.empty() ? "" : "Beyond the RSS: " + Join(parts, "; ") + '.';
}

std::string OutOfMemoryText(const Report& report, const Style& style) {
  if (report.end.signal && !report.end.is_out_of_memory) {
    return "The kernel had just killed a process for want of memory. Whether it was this one is "
           "unknown.";
  }
  if (report.end.is_out_of_memory != true) return "";
  std::string text = "The kernel killed it for being out of memory";
  if (const auto& cgroup = report.outside.cgroup; cgroup && cgroup->limit_bytes)
    text += "; its cgroup's limit is " + style.Bytes(cgroup->limit_bytes);
  text += '.';
  if (!report.findings.empty() && report.findings[0].kind->is_leak)
    return text + " Growing: " + HeadlineOf(report, report.findings[0]) + '.';
  const auto holders = Ranked(report.owners, HeldNow);
  if (holders.empty()) return text;
  return text + " Most was held by " + PlaceOf(report, *holders[0]) + " (" +
         style.Bytes(HeldNow(*holders[0])) + ").";
}

Row OutsideRow(const Report& report) {
  const Outside& outside = report.outside;
  Row row;
  row.Bytes("shared_memory_bytes", outside.shared_file_bytes);
  row.Bytes("highest_shared_memory_bytes", outside.highest_shared_file_bytes);
  std::optional<Row> cgroup;
  if (outside.cgroup) {
    cgroup.emplace().Bytes("used_bytes", outside.cgroup->bytes);
    cgroup->Bytes("page_cache_bytes", outside.cgroup->cache_bytes);
    cgroup->Bytes("page_cache_growth_bytes",
                  outside.cgroup->cache_bytes - outside.cgroup->first_cache_bytes);
    cgroup->Bytes("limit_bytes", outside.cgroup->limit_bytes);
  }
  row.Object("cgroup", cgroup);
  return row;
}

}  // namespace tfmon::report::tables
