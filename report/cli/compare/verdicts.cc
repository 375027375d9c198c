// Judges a report against each limit of `tfmon check`, and names the owners behind a failure.
#include "report/cli/compare/verdicts.h"

#include <algorithm>
#include <functional>

#include "report/model/names.h"
#include "report/model/sites.h"
#include "report/strings/units.h"

namespace tfmon::cli {
namespace {

using report::FormatBytes;
using report::FormatCount;
using report::FormatCountOf;
using report::Owner;
using report::Report;

std::string WithNotes(std::string reason, const Report& report) {
  reason += '.';
  for (const report::Note& note : report.notes) reason += " " + note.text;
  return reason;
}

// Why some invokes may have gone unseen; empty if none did.
std::string WhyUnattributed(const Report& report) {
  const std::string reason = WhyOpsAreUnseen(report);
  return reason.empty() ? reason : WithNotes(reason, report);
}

// Why its figures prove nothing either way; empty if they do.
std::string WhyUnusable(const Report& report) {
  if (report.is_partial) return "the capture is damaged or incomplete";
  if (report.was_moving) return "the process was too busy to be read at one instant";
  if (report.IsSnapshot()) return "a snapshot has no peaks, counts or history";
  if (!report.sees_malloc) return "tfmon did not see the program's malloc";
  return "";
}

// Why the true figures may be higher; empty if they are not.
std::string WhyShort(const Report& report, const CheckOptions& options) {
  if (!report.counts_are_whole) return WithNotes("some blocks were not counted", report);
  if (report.checkpoint_unix_nanoseconds) return WithNotes("the figures are not the last", report);
  if (report.ended == report::Ending::kExit || options.allows_unfinished) return "";
  return std::string(report.ended == report::Ending::kRunning ? "the run is still going"
                                                              : "the run did not end cleanly") +
         " (--allow-unfinished judges what there is)";
}

// Rounded sizes can be equal although the figure is over the limit.
std::string Exactly(int64_t bytes) {
  return bytes > -1000 && bytes < 1000 ? FormatBytes(bytes)
                                       : FormatBytes(bytes) + " (" + FormatCount(bytes) + " B)";
}

// Describes the largest few items, and the largest op even if the application dwarfs it.
template <class Item, class Describe>
std::vector<std::string> Culprits(const std::vector<const Item*>& ranked,
                                  const std::function<bool(const Item&)>& is_op,
                                  Describe describe) {
  std::vector<std::string> culprits;
  bool has_op = false;
  for (const Item* item : ranked) {
    if (culprits.size() >= kMostCulprits && (has_op || !is_op(*item))) continue;
    has_op = has_op || is_op(*item);
    culprits.push_back(describe(*item));
  }
  return culprits;
}

Verdict JudgePeak(const Report& report, int64_t limit) {
  Verdict verdict =
      Compare("the peak of", report.total.peak_bytes, report.peak_uncertainty_bytes, limit);
  verdict.culprits = Culprits<Owner>(
      Ranked(report.owners, report::HeldAtPeak), &Owner::IsOp, [&](const Owner& owner) {
        return DisplayName(report, owner) + " held " + FormatBytes(HeldAtPeak(owner));
      });
  verdict.culprits.push_back("it was reached in " +
                             DisplayName(report, report.owners[report.owner_at_peak]));
  return verdict;
}

Verdict JudgeRss(const Report& report, int64_t limit) {
  const report::HighestRss& highest = report.highest;
  if (!highest.rss_bytes) return {Outcome::kUnjudged, "the capture has no reading of the RSS"};
  Verdict verdict = Compare(highest.is_rss_exact ? "the highest RSS of" : "the highest RSS seen,",
                            *highest.rss_bytes, 0, limit);
  if (verdict.outcome == Outcome::kKept && !highest.is_rss_exact &&
      report.ended == report::Ending::kExit)
    return {Outcome::kUnjudged, verdict.reason + ", but the capture lacks the kernel's own figure"};
  verdict.culprits = LargestParts(report, true);
  return verdict;
}

// The kernel keeps no peak of anonymous memory. Whatever took the RSS above the readings may have
// been anonymous.
Verdict JudgeAnonymous(const Report& report, int64_t limit) {
  const report::HighestRss& highest = report.highest;
  if (!highest.seen_anonymous_bytes)
    return {Outcome::kUnjudged, "the capture has no reading of anonymous memory"};
  const int64_t unseen = highest.rss_bytes.value_or(0) - highest.seen_rss_bytes.value_or(0);
  Verdict verdict =
      Compare("the most anonymous memory seen,", *highest.seen_anonymous_bytes, 0, limit);
  if (verdict.outcome == Outcome::kKept && report.Has(Limitation::kProcUnreadable))
    return {Outcome::kUnjudged, verdict.reason + ", but the readings stopped when /proc was lost"};
  if (verdict.outcome == Outcome::kKept && *highest.seen_anonymous_bytes + unseen > limit) {
    return {Outcome::kUnjudged, verdict.reason + ", but between two readings the RSS was " +
                                    FormatBytes(unseen) + " higher"};
  }
  verdict.culprits = LargestParts(report, false);
  return verdict;
}

// Enough digits that one allocation in a long run does not read as none.
std::string FormatRate(double rate) {
  if (rate > 0 && rate < 0.01) return "under 0.01";
  return report::FormatDecimal(
      rate, rate == static_cast<double>(static_cast<int64_t>(std::clamp(rate, 0.0, 1e15))) ? 0 : 2);
}

// Each model is judged on its own invokes, so that a quiet model cannot hide a noisy one. A resize
// before every invoke counts as part of the invoke.
Verdict JudgeInvokeAllocations(const Report& report, uint64_t limit) {
  const auto invokes_of = [&](int model) {
    return (model < 0 ? report.cycles : report.models[model].cycles).steady_invokes;
  };
  const auto per_invoke = [&](int64_t allocations, int model) {
    return invokes_of(model) == 0
               ? 0
               : static_cast<double>(allocations) / static_cast<double>(invokes_of(model));
  };
  // Place 0 is for what an invoke allocates outside any model's ops.
  std::vector<int64_t> sums(report.models.size() + 1);
  for (const Owner& owner : report.owners) sums[owner.model + 1] += owner.steady_allocations;
  for (size_t model = 0; model < report.models.size(); ++model)
    sums[model + 1] += report.models[model].resize_allocations;
  int worst = -1;
  double worst_rate = 0;
  for (int model = 0; model < std::ssize(report.models); ++model) {
    if (per_invoke(sums[model + 1], model) <= worst_rate) continue;
    worst = model;
    worst_rate = per_invoke(sums[model + 1], model);
  }
  worst_rate += per_invoke(sums[0], -1);

  const bool is_over = worst_rate > static_cast<double>(limit);
  Verdict verdict{is_over ? Outcome::kBroken : Outcome::kKept,
                  FormatRate(worst_rate) + " allocations per invoke, over " +
                      FormatCountOf(invokes_of(worst), "steady invoke") +
                      (is_over ? ", is more than " : ", is within ") + std::to_string(limit)};
  const auto rate_of = [&](const Owner& owner) {
    return owner.model == worst || owner.model < 0
               ? per_invoke(owner.steady_allocations, owner.model)
               : 0;
  };
  verdict.culprits =
      Culprits<Owner>(Ranked(report.owners, rate_of), &Owner::IsOp, [&](const Owner& owner) {
        return DisplayName(report, owner) + " makes " + FormatRate(rate_of(owner)) + " per invoke";
      });
  if (worst >= 0 && report.models[worst].resize_allocations > 0) {
    verdict.culprits.insert(
        verdict.culprits.begin(),
        "resizing before an invoke makes " +
            FormatRate(per_invoke(report.models[worst].resize_allocations, worst)) + " per invoke");
  }
  if (is_over) return verdict;
  if (std::string reason = WhyUnattributed(report); !reason.empty())
    return {Outcome::kUnjudged, reason};

  const std::string too_few = "too few invokes: an interpreter's first is warm-up, and ";
  if (invokes_of(-1) == 0) return {Outcome::kUnjudged, too_few + "none had a second"};
  for (int model = 0; model < std::ssize(report.models); ++model) {
    if (report.models[model].cycles.invokes > 0 && invokes_of(model) == 0) {
      return {Outcome::kUnjudged, too_few + "model " + std::to_string(model) + " had no second"};
    }
  }
  return verdict;
}

bool HasText(const report::SiteName& site, const std::string& text) {
  const auto is_in = [&](const std::string& name) { return name.find(text) != std::string::npos; };
  return is_in(site.library) || std::ranges::any_of(site.FrameTexts(), is_in);
}

Verdict JudgeLeaks(const Report& report, const std::vector<std::string>& ignored_sites,
                   const report::FrameResolver& resolve) {
  std::vector<std::string> culprits;
  int64_t ignored = 0;
  for (const report::Finding& finding : report.findings) {
    if (!finding.kind->is_leak) continue;
    const report::SiteName site = NameSite(report, finding.site, resolve);
    // The frames of a library under the user's line count too.
    const report::SiteName whole{FramesPastAllocators(report, finding.site, resolve), 0,
                                 site.library};
    if (std::ranges::any_of(ignored_sites, [&](auto& text) { return HasText(whole, text); })) {
      ++ignored;
    } else {
      culprits.push_back(HeadlineOf(report, finding) +
                         (finding.site.empty() ? "" : ", at " + site.Text()));
    }
  }
  if (!culprits.empty()) {
    return {
        Outcome::kBroken,
        "found " + report::FormatCountOf(std::ssize(culprits), "leak") +
            (ignored != 0 ? ", besides " + std::to_string(ignored) + " at an ignored site" : ""),
        culprits};
  }
  const report::LeakVerdict& leaks = ignored != 0 ? report.leaks_besides_found : report.leaks;
  if (leaks.answer == report::Leaks::kNone) {
    return {Outcome::kKept, ignored != 0
                                ? "no leak but " + std::to_string(ignored) + " at an ignored site"
                                : leaks.reason};
  }
  const bool is_in_notes = !report.counts_are_whole || !WhyOpsAreUnseen(report).empty();
  return {Outcome::kUnjudged, is_in_notes ? WithNotes(leaks.reason, report) : leaks.reason};
}

}  // namespace

Verdict Compare(const std::string& what, int64_t bytes, int64_t uncertainty, int64_t limit) {
  const std::string figure = what + " " + Exactly(bytes);
  if (bytes - uncertainty > limit) return {Outcome::kBroken, figure + " is over " + Exactly(limit)};
  if (bytes + uncertainty <= limit)
    return {Outcome::kKept, figure + " is within " + Exactly(limit)};
  return {Outcome::kUnjudged, figure + " is too near " + Exactly(limit) +
                                  ": with several threads it is only known to " +
                                  FormatBytes(uncertainty)};
}

std::vector<std::string> LargestParts(const Report& report, bool counts_files) {
  if (!report.breakdown) return {};
  const auto bytes_of = [&](const report::BreakdownPart& one) {
    using enum Part;
    const bool is_left_out = one.part == kModelMappings || one.part == kOtherFiles ||
                             one.part == kCode || one.part == kTfmon;
    return is_left_out && !counts_files ? 0 : one.resident_bytes;
  };
  std::vector<std::string> parts;
  for (const report::BreakdownPart* part : report::Ranked(report.breakdown->parts, bytes_of)) {
    if (parts.size() < kMostCulprits)
      parts.push_back(part->title + ": " + FormatBytes(part->resident_bytes));
  }
  return parts;
}

std::vector<Verdict> Judge(const Report& report, const CheckOptions& options,
                           const report::FrameResolver& resolve) {
  std::vector<Verdict> verdicts;
  const auto add = [&](const char* limit, Verdict verdict, bool is_by_the_kernel = false) {
    // The kernel's figures can show a broken limit whatever tfmon has counted.
    const bool stands =
        is_by_the_kernel && verdict.outcome == Outcome::kBroken && !report.is_partial;
    if (const std::string reason = WhyUnusable(report); !reason.empty() && !stands) {
      verdict = {Outcome::kUnjudged, reason};
    } else if (const std::string lack = WhyShort(report, options);
               !lack.empty() && verdict.outcome == Outcome::kKept) {
      verdict = {Outcome::kUnjudged, lack};
    }
    if (verdict.outcome != Outcome::kBroken) verdict.culprits.clear();
    verdict.limit = limit;
    verdicts.push_back(std::move(verdict));
  };
  if (options.max_peak) add("--max-peak", JudgePeak(report, *options.max_peak));
  if (options.max_rss) add("--max-rss", JudgeRss(report, *options.max_rss), true);
  if (options.max_anonymous)
    add("--max-anonymous", JudgeAnonymous(report, *options.max_anonymous), true);
  if (options.max_invoke_allocations) {
    add("--max-invoke-allocations",
        JudgeInvokeAllocations(report, *options.max_invoke_allocations));
  }
  if (options.forbids_leaks)
    add("--no-leaks", JudgeLeaks(report, options.ignored_sites, resolve), !report.was_moving);
  return verdicts;
}

}  // namespace tfmon::cli
