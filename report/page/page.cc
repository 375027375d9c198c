// Writes the data that the scripts in web/ draw. The run's figures are the report's own JSON. The
// rest is private to the page: words, tables laid out for people, and what only the page draws.
#include "report/page/page.h"

#include <map>
#include <nlohmann/json.hpp>
#include <ostream>
#include <tuple>

#include "report/export/wording.h"
#include "report/model/names.h"
#include "report/page/call_tree.h"
#include "report/page/reduced_timeline.h"
#include "report/page/tables.h"
#include "report/render/rows/table.h"
#include "report/render/tables/breakdown.h"
#include "report/render/tables/findings.h"
#include "report/render/tables/first_screen.h"
#include "report/render/tables/plans.h"
#include "report/render/tables/sites.h"
#include "report/render/views.h"
#include "report/strings/units.h"
#include "report/symbols/symbolizer.h"

namespace tfmon::report {
namespace {

using Json = nlohmann::json;

constexpr size_t kLongestText = 2000;
constexpr size_t kMostNamedInAFinding = 6;

template <class Value>
Json OrNull(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

template <class Items, class Convert>
Json ListOf(const Items& items, Convert convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

// The members of one JSON object, written as they come so that a long table is never in memory.
class DataWriter {
 public:
  explicit DataWriter(std::ostream& out) : out_(out) { out_ << kPageBeforeData << '{'; }

  void Add(std::string_view key, const Json& value) {
    out_ << '"' << key << "\":";
    Write(value);
    out_ << ",\n";
  }

  // A list of lists: the column names, then the rows. A row leaves out its trailing zeros.
  template <class Items, class RowOf>
  void AddTable(std::string_view key, const Json& columns, const Items& items, RowOf row_of) {
    out_ << '"' << key << "\":[";
    Write(columns);
    for (const auto& item : items) {
      Json row = row_of(item);
      while (!row.empty() && row.back() == 0) row.erase(row.size() - 1);
      out_ << ",\n";
      Write(row);
    }
    out_ << "],\n";
  }

  void AddReportTables(const Report& report) {
    WritePageTables(report, out_ << "\"tables\":");
    out_ << ",\n";
  }

  void Finish() { out_ << "\"version\":\"" TFMON_VERSION "\"}" << kPageAfterData; }

 private:
  // Without '<', no name can end the <script> element that holds the data.
  void Write(const Json& value) {
    const std::string text = value.dump();
    std::string_view rest = text;
    for (size_t at = 0; (at = rest.find('<')) != std::string::npos; rest.remove_prefix(at + 1)) {
      out_ << rest.substr(0, at) << "\\u003c";
    }
    out_ << rest;
  }

  std::ostream& out_;
};

// "Command: ...", and the process's other facts.
Json LinesOfProcess(const View& view) {
  Json lines = Json::array();
  for (const Cell& cell : Build(*Pick(AllTables(), {"process"}).at(0), view).row(0).cells) {
    if (cell.text.empty() || cell.heading.empty()) continue;
    lines.push_back(std::string(cell.heading) + ": " + PageText(cell.text, kLongestText));
  }
  return lines;
}

// The words that go with the report's figures, with names made safe for people to read.
Json WordsOf(const View& view) {
  const Report& report = view.report;
  return {{"program", PageText(report.program)},
          {"process", LinesOfProcess(view)},
          {"ending", EndingOf(report)},
          {"ownerAtPeak", PageText(DisplayName(report, report.owners[report.owner_at_peak]))}};
}

Json NoticesOf(const View& view) {
  Json notices = Json::array();
  const auto add = [&](Tone tone, std::string_view text) {
    notices.push_back({{"isBad", tone == Tone::kBad}, {"text", PageText(text, kLongestText)}});
  };
  if (view.report.ended == Ending::kRunning)
    add(Tone::kWarning, "The process was still running when this page was made.");
  for (const auto& answer :
       {first_screen::IntroductionOf(view.report), first_screen::HowMuchIsNeeded(view, 8)}) {
    for (const first_screen::Statement& statement : answer.statements)
      if (statement.tone >= Tone::kWarning) add(statement.tone, statement.text);
  }
  for (const Note& note : view.report.notes) add(Tone::kWarning, note.text);
  return notices;
}

// A history as the report's JSON has it, and the words for its line.
Json HistoryOf(const std::optional<Fit>& fit) {
  if (!fit || fit->series.windows.empty()) return {};
  JsonDocument document;
  document.AddMembers(tables::HistoryRow(fit).value_or(Row()));
  Json history = Json::parse(document.Finish());
  history["rateText"] = tables::RateText(*fit, {});
  return history;
}

Json FindingsOf(const Report& report) {
  Symbolizer symbolizer(report);
  const ViewOptions options{.resolve_frame = ResolverOf(symbolizer)};
  const auto site_of = [&](const Finding& finding) {
    return ListOf(tables::LinesOfStack({report, options}, finding.site, kMostNamedInAFinding),
                  [](const std::string& line) { return PageText(line); });
  };
  const auto name = [&](const Finding* finding) {
    Json named = {{"amount", FormatAmountInUnits(finding->bytes)},
                  {"place", PageText(DisplayName(report, *finding))}};
    if (!finding->site.empty())
      named["line"] = PageText(NameSite(report, finding->site, options.resolve_frame).Text());
    if (!finding->owner) return named;
    // The finding links to its owner's row, which the page finds by these cells.
    const Owner& owner = report.owners[*finding->owner];
    const auto index = [](int number) { return number < 0 ? Json("") : Json(number); };
    named["owner"] = {{"label", PageText(LabelOf(owner))},
                      {"model", index(owner.model)},
                      {"subgraph", index(owner.subgraph)}};
    return named;
  };
  const auto describe = [&](const std::vector<const Finding*>& alike) -> Json {
    const Finding& first = *alike[0];
    const size_t named = std::min(alike.size(), kMostNamedInAFinding);
    return {{"title", first.kind->title},
            {"cycle", NameOf(first.kind->cycle)},
            {"isLeak", first.kind->is_leak},
            {"isOutsideTflite", first.is_outside_tflite},
            {"evidence", first.evidence},
            {"advice", first.advice},
            {"history", HistoryOf(first.fit)},
            {"site", site_of(first)},
            {"command", PageText(first.command, kLongestText)},
            {"named", ListOf(std::span(alike).first(named), name)},
            {"unnamed", alike.size() - named}};
  };
  std::vector<size_t> all(report.findings.size());
  std::iota(all.begin(), all.end(), 0);
  return {{"groups", ListOf(tables::findings::GroupAlike(report, all), describe)},
          {"verdict", PageText(tables::VerdictText(report.leaks), kLongestText)},
          {"history", HistoryOf(report.leaks.fit)}};
}

Json BreakdownOf(const View& view, const std::optional<RssBreakdown>& reading) {
  if (!reading) return {};
  const DataTable table = tables::breakdown::PartsOf(view, reading, "");
  const auto part_of = [&](size_t item) {
    Json part;
    for (const Cell& cell : table.row(item).cells) {
      if (!cell.key.empty())
        part[std::string(cell.key)] = cell.IsFigure() ? Json(cell.number) : Json(cell.text);
    }
    return part;
  };
  return {{"moment", PageText(reading->moment)},
          {"seconds", reading->seconds},
          {"rss", reading->rss_bytes},
          {"parts", ListOf(table.items, part_of)}};
}

using Layers = std::map<std::tuple<int, int, int>, const LayerInfo*>;

constexpr size_t kMostPlans = 64;

// Each is [label, output, weights, packed and copied weights, alive].
Json StepsOf(const PlanInfo& plan, const Owner& subgraph, const Layers& layers) {
  Json steps = Json::array();
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    const int node = plan.steps[step];
    const auto found = layers.find({subgraph.model, subgraph.subgraph, node});
    if (found == layers.end()) {
      const std::string label = node < 0 ? "(no layer)" : "Delegate node " + std::to_string(node);
      steps.push_back({label, "", 0, 0, plan.alive_bytes[step]});
      continue;
    }
    const LayerInfo& layer = *found->second;
    // A layer of several steps has its weights at the last.
    const bool is_last = step + 1 == plan.steps.size() || plan.steps[step + 1] != node;
    steps.push_back({PageText(layer.Label()), PageText(layer.output),
                     is_last ? layer.weights_bytes : 0,
                     is_last ? layer.packed_bytes.value_or(0) + layer.copy_bytes.value_or(0) : 0,
                     plan.alive_bytes[step]});
  }
  return steps;
}

// Each is [name, first step, last step, offset, bytes, is scratch].
Json TensorsOf(const PlanInfo& plan) {
  Json tensors = Json::array();
  for (const PlanTensor& tensor : plan.tensors) {
    if (!tensor.offset) continue;
    tensors.push_back({PageText(NameOrPlaceholder(tensor)), tensor.first_step, tensor.last_step,
                       *tensor.offset, tensor.bytes, tensor.is_scratch ? 1 : 0});
  }
  return tensors;
}

// The data for the picture of each plan.
Json PlansOf(const Report& report) {
  Layers layers;
  for (const LayerInfo& layer : report.layers)
    layers[{layer.model, layer.subgraph, layer.node}] = &layer;
  Json drawn = Json::array();
  for (const PlanInfo& plan :
       std::span(report.plans).first(std::min(report.plans.size(), kMostPlans))) {
    drawn.push_back(
        {{"title", PageText(tables::plans::TitleOf(report, plan))},
         {"explanation", PageText(tables::plans::Explanation(report, plan, {}), 500)},
         {"bytes", plan.bytes},
         {"fullest", plan.kind == ListingKind::kPersistent ? Json() : Json(plan.fullest_step)},
         {"steps", StepsOf(plan, report.owners[plan.owner], layers)},
         {"tensors", TensorsOf(plan)}});
  }
  return {{"drawn", drawn}, {"count", report.plans.size()}};
}

void AddTimeline(DataWriter& data, const OpenCapture& capture, const ReducedTimeline& timeline) {
  const Report& report = capture.report;
  const EventSummary& events = report.events;
  // The page gets only the owners that the timeline names.
  std::vector<size_t> owners;
  std::map<size_t, size_t> places;
  const auto place_of = [&](size_t owner) {
    const auto [entry, is_new] = places.try_emplace(owner, owners.size());
    if (is_new) owners.push_back(owner);
    return entry->second;
  };
  data.Add("timeline", {{"begin", timeline.begin},
                        {"end", timeline.end},
                        {"startingBytes", timeline.starting_bytes},
                        {"allPoints", timeline.all_points},
                        {"allSpans", timeline.all_spans},
                        {"unreadable", timeline.unreadable},
                        {"capacity", events.capacity},
                        {"lost", events.lost},
                        {"gapNotice", events.has_gaps ? kGapCaveat : ""},
                        {"lostOldest", events.LacksOldest()},
                        {"minBlockBytes", events.min_block_bytes}});
  // A running process may have overwritten an event since the first reading.
  data.AddTable("points", {"time", "heap", "arena", "dynamic", "change", "owner", "tensor"},
                timeline.points, [&](const LevelPoint& point) {
                  const auto [heap, arena, dynamic] = point.live_bytes;
                  Json row = {point.nanoseconds, heap, arena, dynamic};
                  const auto event = capture.timeline->At(point.event);
                  if (!event || event->type == EventType::kLevel) return row;
                  const bool is_free = event->type == EventType::kDeallocation;
                  row.insert(row.end(),
                             {is_free ? -event->bytes : event->bytes, place_of(event->owner)});
                  if (!event->tensor_name.empty()) row.push_back(PageText(event->tensor_name, 80));
                  return row;
                });
  data.AddTable("spans", {"begin", "duration", "owner", "thread", "lane", "isOpen", "tag"},
                timeline.spans, [&](const DrawnSpan& span) -> Json {
                  const auto event = capture.timeline->At(span.event);
                  if (!event) return {span.begin, span.duration, nullptr, 0, span.lane};
                  const bool has_tag = event->type == EventType::kGeneral;
                  return {span.begin,
                          span.duration,
                          has_tag ? Json() : Json(place_of(event->owner)),
                          event->thread,
                          span.lane,
                          event->duration_nanoseconds ? 0 : 1,
                          has_tag ? Json(PageText(event->tag, 80)) : Json(0)};
                });
  data.AddTable("owners", {"place", "op"}, owners, [&](size_t index) -> Json {
    const Owner& owner = report.owners[index];
    return {PageText(DisplayName(report, owner)),
            owner.IsOp() ? Json(PageText(owner.name)) : Json(0)};
  });
}

void AddStacks(DataWriter& data, const Report& report) {
  const CallTree tree = BuildCallTree(report);
  const auto text_of = [](const std::string& raw) { return PageText(raw); };
  data.Add("stacks", {{"minBytes", OrNull(report.stack_min_bytes)},
                      {"isSampled", report.samples_sites && report.format_version >= 4},
                      {"folded", tree.folded_stacks},
                      {"caveats", ListOf(tree.caveats, text_of)},
                      {"names", ListOf(tree.names, text_of)}});
  data.AddTable("frames", {"parent", "name", "allocations", "allocated", "atPeak", "live", "grown"},
                tree.nodes, [](const CallNode& node) -> Json {
                  return {node.parent,
                          node.name,
                          node.own.allocations,
                          node.own.allocated_bytes,
                          node.own.bytes_at_peak,
                          node.own.live_bytes,
                          node.grown_bytes};
                });
}

}  // namespace

void WritePage(const OpenCapture& capture, std::ostream& out, const ProgressCallback& progress) {
  const ReducedTimeline timeline = Reduce(capture, progress);
  DataWriter data(out);
  const ViewOptions options;
  const View view{capture.report, options, Medium::kPage};
  data.Add("report", Json::parse(RenderJson(capture.report,
                                            {.tables = {"summary", "allocators", "breakdown"}})));
  data.Add("words", WordsOf(view));
  data.Add("notices", NoticesOf(view));
  data.Add("findings", FindingsOf(capture.report));
  data.Add("breakdown", BreakdownOf(view, capture.report.breakdown));
  data.Add("latestBreakdown", BreakdownOf(view, capture.report.latest_breakdown));
  data.Add("plans", PlansOf(capture.report));
  data.AddReportTables(capture.report);
  AddTimeline(data, capture, timeline);
  AddStacks(data, capture.report);
  data.Finish();
}

}  // namespace tfmon::report
