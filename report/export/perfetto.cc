// The Trace Event Format, which Perfetto and chrome://tracing open.
#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <ostream>

#include "report/export/event_walk.h"
#include "report/export/exports.h"
#include "report/export/wording.h"
#include "report/model/names.h"
#include "report/strings/escape.h"

namespace tfmon::report {
namespace {

constexpr size_t kFlushBytes = 64 << 10;

std::string_view CategoryOf(EventType span) {
  if (span == EventType::kSubgraph) return "subgraph";
  if (span == EventType::kScope || span == EventType::kGeneral) return "scope";
  return NameOf(static_cast<Phase>(span));
}

// A JSON library would build a tree for each of ten million events. Names go through ForJson.
class TraceWriter {
 public:
  TraceWriter(const Report& report, std::ostream& out) : report_(report), out_(out) {
    for (const std::string& label : DistinctLabels(report)) labels_.push_back(ForJson(label));
    Print(FMT_COMPILE("{{\"traceEvents\":[\n"
                      R"({{"ph":"M","pid":{},"name":"process_name","args":{{"name":{}}}}})"),
          report.pid, ForJson(ProcessLabel(report)));
  }

  void Add(const TimelineEvent& event) {
    if (IsSpan(event.type)) {
      AddSpan(event);
    } else {
      if (event.type != EventType::kLevel) AddBlock(event);
      Begin('C', event.nanoseconds);
      Print(FMT_COMPILE(R"(,"name":"{}","args":{{"bytes":{}}}}})"), NameOf(event.allocator),
            event.live_bytes);
    }
    if (buffer_.size() >= kFlushBytes) Flush();
  }

  // Caveats are marks on the timeline, where a viewer cannot miss them.
  void Finish(const Caveats& caveats, int64_t nanoseconds) {
    for (const std::string& caveat : caveats) {
      Begin('i', nanoseconds);
      Print(FMT_COMPILE(R"(,"s":"p","tid":{},"cat":"caveat","name":{}}})"), report_.pid,
            ForJson(ForTerminal(caveat)));
    }
    Flush();
    out_ << "\n]}\n";
  }

 private:
  template <class Format, class... Arguments>
  void Print(const Format& format, const Arguments&... arguments) {
    fmt::format_to(fmt::appender(buffer_), format, arguments...);
  }

  void PrintMicroseconds(int64_t nanoseconds) {
    nanoseconds = std::max<int64_t>(nanoseconds, 0);
    Print(FMT_COMPILE("{}.{:03}"), nanoseconds / 1000, nanoseconds % 1000);
  }

  void Begin(char phase, int64_t nanoseconds) {
    Print(FMT_COMPILE(",\n{{\"ph\":\"{}\",\"pid\":{},\"ts\":"), phase, report_.pid);
    PrintMicroseconds(nanoseconds);
  }

  void AddSpan(const TimelineEvent& event) {
    // A beginning with no end is shown as "did not end": the op that a kill interrupted.
    Begin(event.duration_nanoseconds ? 'X' : 'B', event.nanoseconds);
    if (event.duration_nanoseconds) {
      Print(FMT_COMPILE(R"(,"dur":)"));
      PrintMicroseconds(*event.duration_nanoseconds);
    }
    const bool is_tagged = event.type == EventType::kGeneral;
    Print(FMT_COMPILE(R"(,"tid":{},"cat":"{}","name":{},"args":{{)"), event.thread,
          CategoryOf(event.type),
          is_tagged ? ForJson(ForTerminal(event.tag)) : labels_[event.owner]);
    const Owner& owner = report_.owners[event.owner];
    const bool has_place = !is_tagged && owner.subgraph >= 0;
    if (has_place) {
      Print(FMT_COMPILE(R"("model":{},"subgraph":{})"), owner.model, owner.subgraph);
      if (owner.IsOp()) Print(FMT_COMPILE(R"(,"node":{})"), owner.node);
    }
    if (event.end_usage) {
      Print(FMT_COMPILE(R"({}"max_rss_bytes":{})"), has_place ? "," : "",
            event.end_usage->mem_footprint_kb * 1024);
    }
    Print(FMT_COMPILE("}}}}"));
  }

  void AddBlock(const TimelineEvent& event) {
    Begin('i', event.nanoseconds);
    Print(FMT_COMPILE(R"(,"tid":{},"cat":"{}","name":"{}","args":{{"bytes":{},"owner":{})"),
          event.thread, NameOf(event.allocator),
          event.type == EventType::kAllocation ? "allocate" : "free", event.bytes,
          labels_[event.owner]);
    if (event.allocator == Allocator::kDynamic) {
      Print(FMT_COMPILE(R"(,"tensor":{},"shape":"{}")"), ForJson(ForTerminal(event.tensor_name)),
            TextOf(event.shape));
    }
    Print(FMT_COMPILE("}}}}"));
  }

  void Flush() {
    out_.write(buffer_.data(), static_cast<std::streamsize>(buffer_.size()));
    buffer_.clear();
  }

  const Report& report_;
  std::ostream& out_;
  std::vector<std::string> labels_;  // As JSON.
  fmt::memory_buffer buffer_;
};

}  // namespace

Caveats ExportPerfetto(const OpenCapture& capture, std::ostream& out,
                       const ExportOptions& options) {
  TraceWriter trace(capture.report, out);
  Caveats caveats =
      WalkEvents(capture, out, options, [&](const TimelineEvent& event) { trace.Add(event); });
  trace.Finish(caveats, WindowOf(capture).begin);
  return caveats;
}

}  // namespace tfmon::report
