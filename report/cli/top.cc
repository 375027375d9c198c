// tfmon top: shows a running process, frame by frame.
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <fstream>
#include <map>
#include <thread>
#include <tuple>
#include <utility>

#include "report/cli/captures.h"
#include "report/cli/commands.h"
#include "report/cli/terminal.h"
#include "report/model/names.h"
#include "report/render/tables/findings.h"
#include "report/render/tables/owners.h"
#include "report/strings/screen.h"
#include "report/strings/units.h"

namespace tfmon::cli {
namespace {

using report::Column;
using report::Owner;
using report::Report;
using report::Screen;
using Clock = std::chrono::steady_clock;

struct Sample {
  Report report;
  Clock::time_point time = Clock::now();
};

class Monitor {
 public:
  explicit Monitor(const TopOptions& options)
      : path_(CaptureOf(options.target)),
        pid_(AsPid(options.target)),
        view_(options.view),
        capture_(path_),
        now_{Read()} {}

  bool IsRunning() const { return now_.report.ended == report::Ending::kRunning; }

  void Refresh() {
    Sample next{Read()};
    earlier_ = std::exchange(now_, std::move(next));
  }

  void Press(char key) {
    if (key == 'p') {
      // The frame on the screen may be older than the process's end.
      const Report latest = Read();
      try {
        if (latest.ended == report::Ending::kRunning) capture_.SetPaused(!latest.is_paused);
      } catch (const report::CaptureError& error) {
        throw Error("cannot pause or resume " + path_ + ": " + error.what());
      }
    }
    report::Query& query = view_.query;
    if (key == 's') {
      const auto& keys = report::kSortKeys;
      const size_t now = std::find(keys.begin(), keys.end(), query.sort) - keys.begin();
      query.sort = keys[(now + 1) % report::kFigureSortKeys];
    }
    if (key == 'g') {
      const size_t next = (static_cast<size_t>(query.grouping) + 1) % report::kGroupingNames.size();
      query.grouping = static_cast<report::Grouping>(next);
    }
  }

  // With a window, it fills the screen and shows the keys.
  std::string Frame(std::optional<WindowSize> window) const {
    report::Style style = view_.style;
    if (window && window->columns > 0) style.width = std::max(window->columns, kNarrowestWidth);
    Screen screen(style);
    WriteState(screen);
    screen.Gap();
    screen.Line("Ops by " + view_.query.sort +
                    (window ? "    q quit, s sort, g group, p pause or resume" : ""),
                0, report::Tone::kStrong);
    WriteOps(screen, view_.limit.value_or(window && window->lines > 0 ? window->lines : 20));
    return screen.Take();
  }

 private:
  Report Read() {
    try {
      return capture_.Read();
    } catch (const report::CaptureError& error) {
      throw Error(path_ + ": " + error.what());
    }
  }

  // Empty until there are two samples.
  std::optional<int64_t> Rate(int64_t now, int64_t earlier) const {
    if (!earlier_ || !IsRunning()) return std::nullopt;
    const double seconds = std::chrono::duration<double>(now_.time - earlier_->time).count();
    return std::llround(static_cast<double>(now - earlier) / seconds);
  }

  std::string CountAndRate(int64_t now, int64_t earlier, const char* noun) const {
    const std::optional<int64_t> rate = Rate(now, earlier);
    return report::FormatCountOf(now, noun) + (rate ? " (" + Screen::Count(rate) + "/s)" : "");
  }

  // Only for a pid that the user gave: the capture's own may be from another namespace.
  std::optional<int64_t> ResidentBytes() const {
    int64_t pages = 0;
    if (!pid_ || !IsRunning() ||
        !(std::ifstream("/proc/" + std::to_string(*pid_) + "/statm") >> pages >> pages)) {
      return std::nullopt;
    }
    return pages * sysconf(_SC_PAGESIZE);
  }

  void WriteState(Screen& screen) const {
    const Report& now = now_.report;
    const Report& earlier = earlier_ ? earlier_->report : now;
    screen.Line(now.program + " (pid " + std::to_string(now.pid) + ") " +
                    (now.ended == report::Ending::kExit ? "has exited" : EndingOf(now)) +
                    (now.is_paused ? "; counting is paused" : ""),
                0, report::Tone::kStrong);
    if (now.footprint.latest_bytes) {
      screen.Paragraph("Footprint " + screen.Bytes(now.footprint.latest_bytes) +
                       " at the latest reading, " + screen.Bytes(now.needs.footprint_bytes) +
                       " at most; working set " + screen.Bytes(now.needs.working_set_bytes));
    }
    const std::optional<int64_t> resident = ResidentBytes();
    const auto live_in = [&](Allocator allocator) {
      return screen.Bytes(now.IfKnown(allocator, &report::Figures::live_bytes));
    };
    screen.Paragraph("Live " + screen.Bytes(now.IfHeapSeen(now.total.live_bytes)) + " (heap " +
                     live_in(Allocator::kHeap) + ", arena " + live_in(Allocator::kArena) +
                     ", dynamic " + live_in(Allocator::kDynamic) + "), peak " +
                     screen.Bytes(now.IfHeapSeen(now.total.peak_bytes)) +
                     (resident ? ", RSS " + screen.Bytes(resident) : ""));
    std::string activity = CountAndRate(static_cast<int64_t>(now.cycles.invokes),
                                        static_cast<int64_t>(earlier.cycles.invokes), "invoke");
    if (now.sees_malloc)
      activity +=
          ", " + CountAndRate(now.total.allocations, earlier.total.allocations, "allocation");
    screen.Paragraph(activity);

    std::vector<std::string> places;
    for (const report::InFlight& thread : BusyThreads(now)) {
      places.push_back(DisplayName(now, now.owners[thread.owner]));
    }
    screen.Line("In: " + (places.empty() ? "no op" : report::Join(places, ", ")));
    for (const report::Note& note : now.notes)
      screen.Paragraph("Note: " + note.text, 0, report::Tone::kWarning);
    const auto write_history = [&](const std::optional<report::Fit>& fit) {
      if (fit)
        screen.Line(report::tables::HistoryText(*fit, screen.style()), 2, report::Tone::kFaint);
    };
    screen.Paragraph(report::tables::VerdictText(now.leaks));
    write_history(now.leaks.fit);
    for (size_t index = 0; index < std::min<size_t>(now.findings.size(), 3); ++index) {
      screen.Line(HeadlineOf(now, now.findings[index]), 0, report::Tone::kWarning);
      write_history(now.findings[index].fit);
    }
  }

  void WriteOps(Screen& screen, size_t limit) const {
    const Report& now = now_.report;
    const report::Grouping grouping = view_.query.grouping;
    const auto key_of = [](const Owner& op) {
      return std::tie(op.model, op.subgraph, op.node, op.phase, op.name);
    };
    const report::OpRows earlier_ops(earlier_ ? earlier_->report : now, view_.query.OfAnySize());
    std::map<decltype(key_of(Owner{})), const Owner*> earlier;
    for (const Owner* op : earlier_ops.rows()) earlier[key_of(*op)] = op;

    constexpr auto kFigure = Column::Kind::kFigure;
    report::TextTable table{
        {{"Op", Column::Kind::kText},
         {"Live"},
         {grouping == report::Grouping::kNone ? "Heap peak" : "Heap peak <=", kFigure, 1},
         {"Calls", kFigure, 4},
         {"Allocs", kFigure, 3},
         {"Allocs/s", kFigure, 2},
         {"Bytes/s", kFigure, 5}}};
    const report::OpRows ops(now, view_.query);
    const Owner none;
    for (size_t rank = 0; rank < std::min(limit, ops.rows().size()); ++rank) {
      const Owner& op = *ops.rows()[rank];
      const auto found = earlier.find(key_of(op));
      const Owner& old = found == earlier.end() ? none : *found->second;
      const auto allocations = [](const Owner& owner) {
        return owner.heap.allocations + owner.tensors.allocations;
      };
      const auto bytes = [](const Owner& owner) {
        return owner.heap.allocated_bytes + owner.tensors.allocated_bytes;
      };
      const std::optional<int64_t> rate =
          now.sees_malloc ? Rate(allocations(op), allocations(old)) : std::nullopt;
      table.rows.push_back({DisplayName(now, op), screen.Bytes(now.IfHeapSeen(HeldNow(op))),
                            screen.Bytes(now.IfHeapSeen(op.heap.peak_bytes)),
                            Screen::Count(op.calls), Screen::Count(now.IfHeapSeen(allocations(op))),
                            rate ? Screen::Count(rate) : "",
                            rate ? screen.Bytes(Rate(bytes(op), bytes(old))) : ""});
    }
    screen.Table(std::move(table));
  }

  std::string path_;
  std::optional<int> pid_;
  report::ViewOptions view_;
  report::FollowedCapture capture_;
  Sample now_;
  std::optional<Sample> earlier_;
};

void ShowLive(Monitor& monitor, double interval_seconds) {
  LiveTerminal terminal;
  while (monitor.IsRunning()) {
    LiveTerminal::Draw(monitor.Frame(WindowSizeOf(STDOUT_FILENO)));
    const char key = terminal.Wait(interval_seconds);
    if (key == LiveTerminal::kQuit) return;
    monitor.Press(key);
    monitor.Refresh();
  }
}

}  // namespace

int ShowTop(const TopOptions& options) {
  Monitor monitor(options);
  if (!options.frames && monitor.IsRunning() && IsSmartTerminal(STDOUT_FILENO)) {
    ShowLive(monitor, options.interval_seconds);
    if (monitor.IsRunning()) return kFine;
  }
  // Frames for a pipe, or the last one of a process that has ended. Rates need two samples.
  for (size_t frame = 0; frame < options.frames.value_or(1); ++frame) {
    if (monitor.IsRunning()) {
      std::this_thread::sleep_for(std::chrono::duration<double>(options.interval_seconds));
      monitor.Refresh();
    }
    Print((frame == 0 ? "" : "\n") + monitor.Frame(std::nullopt));
    if (!monitor.IsRunning()) break;
  }
  return kFine;
}

}  // namespace tfmon::cli
