// Writes the data that the scripts in web/ draw. The run's figures are the report's own JSON. The
// rest is private to the page: words, tables laid out for people, and what only the page draws.
#include "report/page/page.h"

#include <map>
#include <ostream>
#include <tuple>
#include <utility>

#include "report/export/wording.h"
#include "report/model/names.h"
#include "report/page/call_tree.h"
#include "report/page/conclusions.h"
#include "report/page/json.h"
#include "report/page/reduced_timeline.h"
#include "report/page/tables.h"
#include "report/render/rows/table.h"
#include "report/render/tables/breakdown.h"
#include "report/render/tables/plans.h"
#include "report/render/views.h"
#include "report/symbols/symbolizer.h"

namespace tfmon::report {
namespace {

// One process's JSON object. Its members are written as they come, so that a long table is never
// in memory.
class DataWriter {
 public:
  explicit DataWriter(std::ostream& out) : out_(out) { out_ << '{'; }

  void Add(std::string_view key, const Json& value) {
    BeginMember(key);
    Write(value);
  }

  // A list of lists: the column names, then the rows. A row leaves out its trailing zeros.
  template <class Items, class RowOf>
  void AddTable(std::string_view key, const Json& columns, const Items& items, RowOf row_of) {
    BeginMember(key);
    out_ << '[';
    Write(columns);
    for (const auto& item : items) {
      Json row = row_of(item);
      while (!row.empty() && row.back() == 0) row.erase(row.size() - 1);
      out_ << ",\n";
      Write(row);
    }
    out_ << ']';
  }

  void AddReportTables(const View& view) {
    BeginMember("tables");
    WritePageTables(view.report, out_, AllTables(), view.options.resolve_frame);
  }

  void Finish() { out_ << '}'; }

 private:
  void BeginMember(std::string_view key) {
    out_ << std::exchange(separator_, ",\n") << '"' << key << "\":";
  }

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
  const char* separator_ = "";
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
          {"label", PageText(report.label)},
          {"introduction", IntroductionText(report)},
          {"process", LinesOfProcess(view)},
          {"ending", EndingOf(report)}};
}

// A series over time as steps, each [nanoseconds, bytes], to the end of the run. `highest` is the
// run's figure. It is well above the series if the process was killed while it grew, and otherwise
// at most a little above, since the kernel's counters are not exact.
Json LevelsOf(const Report& report, const TimeSeries& series, std::optional<int64_t> highest) {
  Json levels = Json::array();
  if (series.windows.empty()) return levels;
  const auto add = [&](double seconds, double bytes) {
    levels.push_back({Rounded(seconds * 1e9), ClampedSize(Rounded(bytes))});
  };
  const double born = report.ancestry.born_seconds;
  const double seen = series.Highest();
  const double peak = std::max(static_cast<double>(highest.value_or(0)), seen);
  const bool is_peak_last = report.ended != Ending::kExit && peak > seen * 1.02;
  for (size_t index = 0; index < series.windows.size(); ++index) {
    const double high = series.windows[index].high;
    const bool has_peak = is_peak_last ? index + 1 == series.windows.size() : high == seen;
    add(born + static_cast<double>(index) * series.window_span, has_peak ? peak : high);
  }
  const double last = is_peak_last ? peak : series.latest;
  add(born + series.span, last);
  add(std::max(born + series.span, report.seconds), last);
  return levels;
}

Json BreakdownOf(const View& view, const std::optional<RssBreakdown>& reading) {
  if (!reading) return {};
  const DataTable table = tables::breakdown::PartsOf(view, reading, "");
  std::vector<size_t> known = table.items;
  std::erase_if(known, [&](size_t item) {
    return table.row(item)["resident_bytes"].state != Cell::State::kKnown;
  });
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
          {"parts", ListOf(known, part_of)}};
}

using Layers = std::map<std::tuple<int, int, int>, const LayerInfo*>;

constexpr size_t kMostPlans = 64;

// Each is [label, output, bytes of tensors in use].
Json StepsOf(const PlanInfo& plan, const Owner& subgraph, const Layers& layers) {
  Json steps = Json::array();
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    const int node = plan.steps[step];
    if (const auto found = layers.find({subgraph.model, subgraph.subgraph, node});
        found != layers.end()) {
      const LayerInfo& layer = *found->second;
      steps.push_back({PageText(layer.Label()), PageText(layer.output), plan.alive_bytes[step]});
    } else {
      const std::string label = node < 0 ? "(no layer)" : "Delegate node " + std::to_string(node);
      steps.push_back({label, "", plan.alive_bytes[step]});
    }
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

// The heaviest model comes first. Each layer is [label, output, weights, packed and copied
// weights].
Json WeightsOf(const Report& report) {
  // A smaller constant is a shape or an axis, and would only crowd the picture.
  constexpr int64_t kLeastBytes = 1000;
  std::vector<Json> layers(report.models.size());
  std::vector<int64_t> sums(report.models.size());
  for (const LayerInfo& layer : report.layers) {
    const int64_t stored = ClampedSize(layer.weights_bytes);
    const int64_t packed =
        ClampedSize(layer.packed_bytes.value_or(0)) + ClampedSize(layer.copy_bytes.value_or(0));
    if (layer.model < 0 || std::max(stored, packed) < kLeastBytes) continue;
    layers[layer.model].push_back(
        {PageText(DisplayName(report, layer)), PageText(layer.output), stored, packed});
    sums[layer.model] += std::max(stored, packed);
  }
  const auto describe = [&](const int64_t* sum) -> Json {
    const auto model = static_cast<int>(sum - sums.data());
    return {{"title", ModelLabel(report, model)}, {"layers", layers[model]}};
  };
  return {{"leastBytes", kLeastBytes}, {"models", ListOf(Ranked(sums, std::identity()), describe)}};
}

void AddTimeline(DataWriter& data, const OpenCapture& capture, bool has_events,
                 const ProgressCallback& progress) {
  const Report& report = capture.report;
  data.Add("lines",
           {{"footprint", LevelsOf(report, report.footprint.over_time, report.footprint.bytes)},
            {"rss", LevelsOf(report, report.footprint.rss_over_time, report.highest.rss_bytes)}});
  const ReducedTimeline timeline = has_events ? Reduce(capture, progress) : ReducedTimeline();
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
                        {"isLeftOut", !has_events},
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

void WriteProcess(const OpenCapture& capture, bool has_events, std::ostream& out,
                  const ProgressCallback& progress) {
  DataWriter data(out);
  const Report& report = capture.report;
  Symbolizer symbolizer(report);
  const ViewOptions options{.resolve_frame = ResolverOf(symbolizer)};
  const View view{report, options, Medium::kPage};
  data.Add("report", Json::parse(RenderJson(report, {.tables = {"summary", "allocators"}})));
  data.Add("words", WordsOf(view));
  data.Add("warnings", PageWarnings(report));
  data.Add("answers", PageAnswers(view));
  data.Add("notes", PageNotes(report));
  data.Add("findings", PageFindings(view));
  data.Add("remedies", PageRemedies(report));
  data.Add("breakdown", BreakdownOf(view, report.breakdown));
  data.Add("latestBreakdown", BreakdownOf(view, report.latest_breakdown));
  data.Add("weights", WeightsOf(report));
  data.Add("plans", PlansOf(report));
  data.AddReportTables(view);
  AddTimeline(data, capture, has_events, progress);
  AddStacks(data, report);
  data.Finish();
}

}  // namespace

void WritePage(const PageSources& sources, std::ostream& out, const ProgressCallback& progress) {
  // Events are most of a page's size, so in a run of many processes only the first have them.
  constexpr size_t kMostWithEvents = 32;
  out << kPageBeforeData << R"({"version":")" TFMON_VERSION R"(","lead":)" << sources.lead
      << R"(,"processes":[)";
  for (size_t index = 0; index < sources.count && out; ++index) {
    WriteProcess(sources.open(index), index < kMostWithEvents || index == sources.lead,
                 out << (index == 0 ? "" : ",\n"), progress);
  }
  out << "]}" << kPageAfterData;
}

}  // namespace tfmon::report
