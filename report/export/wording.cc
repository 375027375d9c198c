#include "report/export/wording.h"

#include <fmt/format.h>

#include "report/analysis/remedies/withheld.h"
#include "report/model/names.h"
#include "report/strings/escape.h"
#include "report/strings/units.h"

namespace tfmon::report {

std::string DistinctLabel(const Report& report, const Owner& owner) {
  const std::vector<std::string> qualifiers = QualifiersOf(report, owner);
  const std::string place = Join({qualifiers.rbegin(), qualifiers.rend()}, ", ");
  return ForTerminal(LabelOf(owner)) + (place.empty() ? "" : " (" + place + ")");
}

std::vector<std::string> DistinctLabels(const Report& report) {
  std::vector<std::string> labels;
  labels.reserve(report.owners.size());
  for (const Owner& owner : report.owners) labels.push_back(DistinctLabel(report, owner));
  return labels;
}

std::string ModelLabel(const Report& report, int model) {
  const auto index = static_cast<size_t>(model);
  if (index >= report.models.size() || report.models[index].name.empty()) {
    return fmt::format("model {}", model);
  }
  return fmt::format("model {} ({})", model, ForTerminal(report.models[index].name));
}

std::string ProcessLabel(const Report& report) {
  return ForTerminal(report.label.empty() ? report.program
                                          : report.program + " (" + report.label + ")");
}

std::vector<std::string> ModelLinesOf(const Report& report, const Remedy& remedy) {
  constexpr size_t kMostNamedModels = 8;
  const size_t named = std::min(remedy.models.size(), kMostNamedModels);
  std::vector<std::string> lines;
  for (const int index : std::span(remedy.models).first(named)) {
    const ModelInfo& model = report.models[index];
    const std::string& name = model.path.empty() ? model.name : model.path;
    lines.push_back(fmt::format("For model {}{}{}", index, name.empty() ? "" : ": ", name));
  }
  if (named < remedy.models.size()) lines.push_back(AndMore(remedy.models.size() - named, "model"));
  return lines;
}

std::vector<std::string> WithheldLinesOf(const Report& report, const Style& style) {
  std::vector<std::string> lines;
  for (const WithheldRemedy& remedy : WithheldRemediesOf(report)) {
    lines.push_back(fmt::format("{}, for {} of {}: {}.", remedy.key, style.Bytes(remedy.bytes),
                                TitleOf(remedy.detail), remedy.reason));
  }
  return lines;
}

Caveats FigureCaveats(const Report& report) {
  Caveats caveats;
  for (const Note& note : report.notes) caveats.push_back(note.text);
  if (report.ended == Ending::kKilled && !report.checkpoint_unix_nanoseconds) {
    caveats.emplace_back("The process " + EndingOf(report) +
                         ": live figures are those of its last moment.");
  }
  if (report.peak_uncertainty_bytes > 0) {
    caveats.push_back(fmt::format("Several threads allocated, so peaks are within {} bytes.",
                                  report.peak_uncertainty_bytes));
  }
  return caveats;
}

Caveats EventCaveats(const Report& report) {
  const EventSummary& events = report.events;
  if (events.capacity == 0) {
    return {"Events were off (TFMON_BUFFER_EVENTS=0), so there is no timeline."};
  }
  Caveats caveats;
  if (events.min_block_bytes > 0) {
    caveats.push_back(fmt::format(
        "The timeline leaves out blocks under {} bytes and most calls of very brief ops. "
        "TFMON_EVENT_MIN_BYTES=0 records them all.",
        events.min_block_bytes));
  }
  if (events.has_gaps) caveats.emplace_back(kGapCaveat);
  if (events.lost == 0) return caveats;
  caveats.push_back(fmt::format(
      "The {} {} of {} events are missing, as the buffer was full. Live totals and peaks still "
      "count them. To keep them, raise TFMON_BUFFER_EVENTS or set TFMON_BUFFER_FULL=grow.",
      events.LacksOldest() ? "oldest" : "newest", events.lost, events.lost + events.kept));
  return caveats;
}

Caveats StackCaveats(const Report& report, const Symbolizer& symbolizer) {
  if (!report.stack_min_bytes) {
    return {"There are no call stacks, only ops. Record them with TFMON_STACKS=64K, for example."};
  }
  return symbolizer.Caveats();
}

Caveats SampleCaveats(const Symbolizer& symbolizer) {
  Caveats caveats = {
      "The call stacks are sampled, so their figures are estimates. TFMON_STACKS=0 records all."};
  Append(caveats, symbolizer.Caveats());
  return caveats;
}

void Append(Caveats& caveats, const Caveats& more) {
  caveats.insert(caveats.end(), more.begin(), more.end());
}

}  // namespace tfmon::report
