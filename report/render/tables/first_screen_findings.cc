// The last two answers: whether the program grows, and what to change.
#include <set>

#include "report/analysis/findings/findings.h"
#include "report/analysis/leaks/leak_findings.h"
#include "report/analysis/remedies/remedies.h"
#include "report/model/names.h"
#include "report/model/sites.h"
#include "report/render/tables/findings.h"
#include "report/render/tables/first_screen.h"
#include "report/strings/units.h"

namespace tfmon::report::first_screen {
namespace {

std::vector<const Finding*> LeaksOf(const Report& report) {
  std::vector<const Finding*> leaks;
  for (const Finding& finding : report.findings) {
    if (finding.kind->is_leak) leaks.push_back(&finding);
  }
  return leaks;
}

// " in CONV_2D_3", or " outside TFLite, at handle (serve.py:7)". The line that invoked an op does
// not hold the op's memory, so an op has a line only in its own native code.
std::pair<std::string, std::string> PlaceAndSourceOf(const View& view, const Finding& finding) {
  const Report& report = view.report;
  if (!finding.owner) return {"", ""};
  const Owner& owner = report.owners[*finding.owner];
  std::string place = finding.owner == kApplicationOwner ? " outside TFLite"
                      : finding.owner == kRuntimeOwner   ? " in the runtime, outside its ops"
                                                         : " in " + DisplayName(report, owner);
  if (finding.site.empty()) return {place, ""};
  SiteName name = NameSite(report, finding.site, view.options.resolve_frame);
  if (owner.IsOp()) name = {.frames = std::move(name.frames)};
  return {place + ", at " + name.Text(), name.Source()};
}

void SayLeak(const View& view, const Finding& leak, bool is_first, Answer& answer) {
  const std::string amount = view.options.style.Amount(leak.bytes);
  const std::string start = is_first ? "Yes. It " : "It also ";
  const Tone tone = is_first ? Tone::kBad : Tone::kPlain;
  if (leak.kind == &leaks::kNotDestroyed)
    return answer.Say(
        start + "keeps building interpreters, of " + amount + " each, and does not destroy them.",
        tone);
  const std::string growth =
      leak.kind->cycle == Cycle::kInvoke        ? "grows by " + amount + " per invoke"
      : leak.kind->cycle == Cycle::kInterpreter ? "grows by " + amount + " per load of a model"
                                                : "grew by " + amount + " over time";
  const auto [place, source] = PlaceAndSourceOf(view, leak);
  answer.Say(start + growth + place + '.', tone);
  answer.Quote(source);
}

// Returns whether any process but the report's own has a leak.
bool SayLeaksOfOtherProcesses(const View& view, size_t most, Answer& answer) {
  const Report& report = view.report;
  std::vector<std::string> names;
  size_t count = 0;
  for (const Worker& worker : report.workers) {
    if (worker.leaks != NameOf(Leaks::kFound) || worker.pid == report.pid) continue;
    if (count++ < most) names.push_back(ProcessName(worker.program, worker.pid));
  }
  if (count == 0) return false;
  if (count > most) names.push_back("and " + std::to_string(count - most) + " more");
  const bool is_first = answer.statements.empty();
  answer.Say((is_first ? "Yes, in " : "There is also a leak in ") + Join(names, ", ") +
                 (view.medium == Medium::kPage
                      ? ". Choose a process above to see its lines."
                      : ". 'tfmon report' on the folder gives each process's lines."),
             is_first ? Tone::kBad : Tone::kPlain);
  return true;
}

std::string SavingOf(const Remedy& remedy, const Style& style) {
  std::string text = std::string(remedy.is_bound ? "That saves at most " : "That saves about ") +
                     style.Bytes(remedy.footprint_bytes);
  if (remedy.working_set_bytes >= remedy.footprint_bytes / 10 * 9) return text + '.';
  return text + " of the footprint, and " +
         (remedy.working_set_bytes == 0 ? "none" : style.Bytes(remedy.working_set_bytes)) +
         " of the working set.";
}

// A numbered list, which counts the items that it has no room for.
class Steps {
 public:
  Steps(Answer& answer, size_t most) : answer_(answer), most_(most) {}

  // Returns whether the step is shown.
  bool Add(const std::string& text) {
    if (++count_ <= most_) answer_.Say(std::to_string(count_) + ". " + text);
    return count_ <= most_;
  }
  size_t count() const { return count_; }
  size_t left_out() const { return count_ - std::min(count_, most_); }

 private:
  Answer& answer_;
  size_t most_;
  size_t count_ = 0;
};

// Any leak matters, since it has no end. Findings with the same advice make one step.
void AddFindings(const View& view, Steps& steps, Answer& answer) {
  const Report& report = view.report;
  const auto least = static_cast<double>(LeastBytesThatMatter(report));
  std::set<std::pair<std::string_view, std::string_view>> given;
  for (const Finding& finding : report.findings) {
    if ((!finding.kind->is_leak && finding.bytes < least) ||
        !given.emplace(finding.advice, finding.command).second)
      continue;
    bool is_shown = false;
    if (finding.kind->is_leak) {
      is_shown = steps.Add("Stop the growth. " + finding.advice);
    } else {
      const auto [place, source] = PlaceAndSourceOf(view, finding);
      const bool is_placed = finding.owner != kApplicationOwner || !finding.site.empty();
      is_shown = steps.Add(
          std::string(finding.kind->title) + ": " + view.options.style.Amount(finding.bytes) +
          (finding.kind->cycle == Cycle::kInvoke ? " per invoke" : "") + (is_placed ? place : "") +
          ". " + finding.evidence + ' ' + finding.advice);
    }
    if (!is_shown || finding.command.empty()) continue;
    answer.Say("   Python's small objects have no line. This command gives them one:");
    answer.Quote(finding.command, Statement::Kind::kCommand);
  }
}

// Returns whether there is any.
bool AddRemedies(const View& view, Steps& steps) {
  std::vector<const Remedy*> remedies;
  for (const Remedy& remedy : view.report.remedies) {
    if (!remedy.is_last_resort && remedy.footprint_bytes > LeastBytesThatMatter(view.report))
      remedies.push_back(&remedy);
  }
  std::stable_sort(remedies.begin(), remedies.end(), [](const Remedy* a, const Remedy* b) {
    return a->footprint_bytes > b->footprint_bytes;
  });
  // A saving that is only a bound is worth a line only where it may be twice any sure one.
  const auto sure = std::ranges::find(remedies, false, &Remedy::is_bound);
  const int64_t least_bound = sure != remedies.end() ? 2 * (*sure)->footprint_bytes : 0;
  std::erase_if(remedies, [&](const Remedy* one) {
    return one->is_bound && one->footprint_bytes <= least_bound;
  });
  for (const Remedy* shown : remedies) {
    const Remedy& remedy = *shown;
    const std::string flag =
        remedy.is_flag ? ": give 'tfmon run' the flags " + FlagsToApply(remedy.key) : "";
    steps.Add(std::string(remedy.title) + flag + ". " + SavingOf(remedy, view.options.style));
  }
  return !remedies.empty();
}

// No remedy for a model helps much where one line of the program holds a third of the footprint.
void AddLargestLine(const View& view, Steps& steps) {
  const Report& report = view.report;
  const std::vector<const Site*> sites = ListedSites(report);
  if (sites.empty() || !report.needs.footprint_bytes) return;
  const Site& site = *sites[0];
  const bool is_in_a_finding = std::ranges::any_of(
      report.findings, [&](const Finding& finding) { return finding.site == site.frames; });
  const double touched_share = 1 - UntouchedShareOf(report, site).value_or(0);
  const int64_t bytes =
      std::min(*report.needs.footprint_bytes,
               Rounded(touched_share * static_cast<double>(site.figures.bytes_at_peak)));
  if (bytes < *report.needs.footprint_bytes / 3 || site.IsRough() ||
      report.owners[site.owner].model >= 0 || site.owner == kRuntimeOwner || site.grown_bytes > 0 ||
      site.frames.empty() || is_in_a_finding)
    return;
  steps.Add("To need less, start with " +
            NameSite(report, site, view.options.resolve_frame).Text() + ", which held " +
            (site.is_estimate || bytes != site.figures.bytes_at_peak ? "about " : "") +
            view.options.style.Bytes(bytes) + " at the peak.");
}

}  // namespace

Answer WhetherItGrows(const View& view, size_t most_items) {
  const Report& report = view.report;
  const Style& style = view.options.style;
  Answer answer{"Does it grow?"};
  const std::vector<const Finding*> leaks = LeaksOf(report);
  const size_t shown = std::min(leaks.size(), most_items);
  for (size_t rank = 0; rank < shown; ++rank) {
    const Finding& leak = *leaks[rank];
    SayLeak(view, leak, rank == 0, answer);
    if (rank != 0) continue;
    answer.Say(leak.evidence);
    if (leak.fit) answer.Sketch(*leak.fit, tables::HistoryText(*leak.fit, style));
  }
  if (shown < leaks.size()) answer.Say(AndMore(leaks.size() - shown, "leak"), Tone::kFaint);
  if (SayLeaksOfOtherProcesses(view, most_items, answer) || !leaks.empty()) return answer;

  const LeakVerdict& verdict = report.leaks;
  if (verdict.answer == Leaks::kNone) {
    answer.Say("No. " + AsSentence(verdict.reason), Tone::kGood);
  } else {
    answer.Say("That is unknown: " + verdict.reason + '.');
  }
  if (verdict.fit && verdict.fit->to > verdict.fit->from)
    answer.Sketch(*verdict.fit, tables::HistoryText(*verdict.fit, style));
  return answer;
}

Answer WhatToDo(const View& view, size_t most_items) {
  Answer answer{"What should I do?"};
  Steps steps(answer, std::min<size_t>(most_items, 4));
  AddFindings(view, steps, answer);
  AddLargestLine(view, steps);
  const bool has_remedies = AddRemedies(view, steps);
  if (steps.count() == 0) {
    answer.Say("tfmon knows of no change that would save a twentieth of the footprint.");
  } else if (has_remedies) {
    answer.Say(std::string(view.medium == Medium::kPage ? "The tab Advice" : "'tfmon advise'") +
                   " shows how to make each change and what it costs.",
               Tone::kFaint);
  } else if (steps.left_out() != 0) {
    answer.Say("More findings follow in the whole report.", Tone::kFaint);
  }
  return answer;
}

}  // namespace tfmon::report::first_screen
