// The first answer: how much memory the program needs, and how it ended if it did not get that.
#include "report/model/names.h"
#include "report/render/tables/first_screen.h"
#include "report/strings/units.h"

namespace tfmon::report::first_screen {
namespace {

bool HasRunOutOfMemory(const Report& report) {
  return report.end.is_out_of_memory == true || WasKilledAtItsLimit(report);
}

void SayNeeds(const Report& report, const Style& style, Answer& answer) {
  const bool is_of_run = IsOneOfSeveral(report);
  const auto [footprint, working_set] =
      is_of_run ? report.run_needs.value_or(Needs{}) : report.needs;
  if (!footprint)
    return answer.Say("That is unknown, because this capture has none of the kernel's figures.");
  const bool is_whole = (report.ended == Ending::kExit || report.highest.is_rss_exact) &&
                        !report.Has(Limitation::kProcUnreadable);
  const bool is_estimate = is_of_run || !report.footprint.is_measured;
  const std::string how = HasRunOutOfMemory(report) ? "more than "
                          : !is_whole               ? "at least "
                          : is_estimate             ? "about "
                                                    : "";
  const std::string who =
      is_of_run ? "Its " + FormatCount(std::ssize(report.workers)) + " processes together need "
                : "It needs ";
  answer.Say(report.IsSnapshot()
                 ? "It holds " + how + style.Bytes(footprint) +
                       " now. That is its footprint: the memory that the kernel cannot drop. Its "
                       "peak is unknown."
                 : who + how + style.Bytes(footprint) + ". That is " +
                       (is_of_run ? "their" : "its") +
                       " footprint: the most memory held that the kernel cannot drop.",
             Tone::kStrong);

  std::string text;
  if (report.footprint.tmpfs_bytes > LeastBytesThatMatter(report)) {
    const std::string& folder = report.footprint.tmpfs_folder;
    text = "It includes about " + style.Bytes(report.footprint.tmpfs_bytes) + " of files in " +
           (folder.empty() ? "a tmpfs" : folder) + ", which are in RAM. ";
  }
  if (ClampedSize(working_set.value_or(0)) > ClampedSize(*footprint) / 100 * 101) {
    text += "To run at full speed, the models' files must stay in memory too: the working set is " +
            (how.empty() ? "about " : how) + style.Bytes(working_set) + ". ";
  }
  const int64_t rss = ClampedSize(report.highest.rss_bytes.value_or(0));
  if (!is_of_run && rss > ClampedSize(*footprint) / 10 * 11) {
    text +=
        std::string("Its RSS reached ") + (report.highest.is_rss_exact ? "" : "at least ") +
        style.Bytes(rss) +
        (report.IsSnapshot() ? " at its highest, with code and files."
                             : ", but that includes code and files, which the kernel can drop.");
  }
  answer.Say(std::move(text));
}

std::string OutOfMemoryText(const Report& report, const Style& style) {
  if (!HasRunOutOfMemory(report)) {
    const bool is_in_doubt = report.end.signal && !report.end.is_out_of_memory;
    return is_in_doubt ? "The kernel had just killed a process for want of memory. Whether it was "
                         "this one is unknown."
                       : "";
  }
  const bool is_sure = report.end.is_out_of_memory == true;
  std::string text = is_sure ? "The kernel killed it for being out of memory"
                             : "It probably ran out of memory: when it ended, its cgroup was "
                               "nearly full of memory that the kernel cannot drop";
  if (const auto& cgroup = report.beyond_rss.cgroup; cgroup && cgroup->limit_bytes)
    text += (is_sure ? "; its cgroup's limit is " : "; its limit is ") +
            style.Bytes(cgroup->limit_bytes);
  return text + '.';
}

std::string DeathText(const Report& report, const Style& style) {
  if (std::string text = OutOfMemoryText(report, style); !text.empty()) return text;
  if (report.end.signal) return "The run did not end cleanly.";
  if (report.IsWatched()) return "";
  if (report.footprint.managed_heap == ManagedHeap::kGo)
    return "A Go program exits by a bare system call, so only 'tfmon run' can tell that from a "
           "kill.";
  return "The run did not end cleanly: a signal, a crash or a bare system call ended it, unless it "
         "still runs in another container.";
}

void SayWhereThreadsWere(const Report& report, const Style& style, size_t most, Answer& answer) {
  const bool was_killed = report.ended == Ending::kKilled;
  std::vector<InFlight> threads = BusyThreads(report);
  if (std::string text = was_killed ? DeathText(report, style) : ""; !text.empty()) {
    if (threads.empty() && !report.checkpoint_unix_nanoseconds) text += " No thread was in an op.";
    answer.Say(std::move(text), Tone::kBad);
  }
  std::stable_sort(threads.begin(), threads.end(), [](const InFlight& a, const InFlight& b) {
    return a.requested_bytes > b.requested_bytes;
  });
  const size_t shown = std::min(threads.size(), most);
  for (const InFlight& thread : std::span(threads).first(shown)) {
    std::string text = "Thread " + std::to_string(thread.thread) +
                       (report.ended == Ending::kRunning ? " is in " : " was in ") +
                       DisplayName(report, report.owners[thread.owner]);
    if (thread.requested_bytes != 0)
      text += ", with a request for " + style.Bytes(thread.requested_bytes) + " under way";
    answer.Say(text + '.', was_killed ? Tone::kWarning : Tone::kPlain);
  }
  if (shown < threads.size()) answer.Say(AndMore(threads.size() - shown, "thread"), Tone::kFaint);
}

std::string RefusalText(const Report& report, const Style& style) {
  const std::optional<RefusedRequest>& refused = report.refused;
  if (!refused) return "";
  // A negative size that was passed to malloc does not fit a signed figure.
  const std::string size = refused->bytes > INT64_MAX
                               ? std::to_string(refused->bytes) + " B"
                               : style.Bytes(static_cast<int64_t>(refused->bytes));
  return "The allocator refused " + FormatCountOf(refused->count, "request") +
         (refused->count == 1 ? ": " : ", the latest ") + size + " in " +
         DisplayName(report, report.owners[refused->owner]) + ", thread " +
         std::to_string(refused->thread) + '.';
}

std::string BeyondRssText(const Report& report, const Style& style) {
  const int64_t least = std::max<int64_t>(report.highest.rss_bytes.value_or(0) / 10, 4'000'000);
  const BeyondRss& beyond_rss = report.beyond_rss;
  std::vector<std::string> sentences;
  for (const auto* breakdown : {&report.latest_breakdown, &report.breakdown}) {
    if (sentences.empty() && *breakdown && (*breakdown)->swapped_bytes >= least)
      sentences.push_back("It used " + style.Bytes((*breakdown)->swapped_bytes) + " of swap.");
  }
  if (beyond_rss.highest_shared_file_bytes >= least) {
    sentences.push_back("It had up to " + style.Bytes(beyond_rss.highest_shared_file_bytes) +
                        " of shared memory in new files of /dev/shm, and " +
                        style.Bytes(beyond_rss.shared_file_bytes) + " at the last reading.");
  }
  // Other processes make a cgroup's figures move too, and they matter only under a limit.
  if (const auto& cgroup = beyond_rss.cgroup; cgroup && cgroup->limit_bytes) {
    const int64_t growth = cgroup->cache_bytes - cgroup->first_cache_bytes;
    if (growth >= std::max<int64_t>(least, 40'000'000) ||
        cgroup->bytes > *cgroup->limit_bytes / 2) {
      sentences.push_back("Its cgroup used " + style.Bytes(cgroup->bytes) + " of " +
                          style.Bytes(cgroup->limit_bytes) + ", with " +
                          style.Bytes(cgroup->cache_bytes) + " of page cache" +
                          (growth >= least ? ", which grew by " + style.Bytes(growth) : "") +
                          (cgroup->shared_memory_bytes >= least
                               ? ", and " + style.Bytes(cgroup->shared_memory_bytes) +
                                     " of shared memory and tmpfs files."
                               : "."));
    }
  }
  return Join(sentences, " ");
}

}  // namespace

Answer HowMuchIsNeeded(const View& view, size_t most_items) {
  const Report& report = view.report;
  const Style& style = view.options.style;
  Answer answer{"How much memory does it need?"};
  SayNeeds(report, style, answer);
  SayWhereThreadsWere(report, style, view.options.limit.value_or(most_items), answer);
  answer.Say(RefusalText(report, style), Tone::kBad);
  answer.Say(BeyondRssText(report, style), Tone::kWarning);
  return answer;
}

}  // namespace tfmon::report::first_screen
