// tfmon top: shows a running process, or all of a server's, frame by frame.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <map>
#include <memory>
#include <thread>
#include <tuple>
#include <utility>

#include "report/cli/captures.h"
#include "report/cli/commands.h"
#include "report/cli/suggestions.h"
#include "report/cli/terminal.h"
#include "report/model/names.h"
#include "report/render/tables/findings.h"
#include "report/render/tables/owners.h"
#include "report/render/tables/sites.h"
#include "report/strings/screen.h"
#include "report/strings/units.h"
#include "report/symbols/symbolizer.h"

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

// One process.
class Monitor {
 public:
  // `pid` is the one that the user gave, if any.
  Monitor(std::string path, std::optional<int> pid, const report::ViewOptions& view)
      : path_(std::move(path)), pid_(pid), view_(view), capture_(path_), now_{Read()} {}

  const std::string& path() const { return path_; }
  const Report& report() const { return now_.report; }
  bool IsRunning() const { return now_.report.ended == report::Ending::kRunning; }

  void Refresh() {
    Sample next{Read()};
    earlier_ = std::exchange(now_, std::move(next));
  }

  void SetPaused(bool is_paused) {
    // The frame on the screen may be older than the process's end.
    try {
      if (Read().ended == report::Ending::kRunning) capture_.SetPaused(is_paused);
    } catch (const report::CaptureError& error) {
      throw Error("cannot pause or resume " + path_ + ": " + error.what());
    }
  }
  bool IsPaused() { return Read().is_paused; }

  std::optional<int64_t> InvokesASecond() const {
    return Rate(static_cast<int64_t>(now_.report.cycles.invokes),
                static_cast<int64_t>((earlier_ ? *earlier_ : now_).report.cycles.invokes));
  }

  // Fastest first.
  std::vector<const report::Site*> GrowingSites() const {
    return report::Ranked(now_.report.sites,
                          [](const report::Site& site) { return site.grown_bytes; });
  }

  // Reading a library's symbols is slow, so they are kept while the process has no new code.
  report::FrameResolver Resolver() {
    const std::pair known(now_.report.modules.size(), now_.report.python_functions.size());
    if (!symbolizer_ || symbolized_ != known)
      symbolizer_ = std::make_unique<report::Symbolizer>(now_.report);
    symbolized_ = known;
    return ResolverOf(*symbolizer_, view_.style.width);
  }

  // With a window, it fills the screen and shows the keys.
  void Write(Screen& screen, std::optional<WindowSize> window) {
    WriteState(screen);
    WriteGrowingSites(screen);
    screen.Gap();
    WriteOwners(screen);
    screen.Line("Ops by " + view_.query.sort +
                    (window ? "    q quit, s sort, g group, p pause or resume" : ""),
                0, report::Tone::kStrong);
    WriteOps(screen, view_.limit.value_or(window && window->lines > 0 ? window->lines : 20));
  }

 private:
  Report Read() {
    try {
      return capture_.Read();
    } catch (const report::CaptureError& error) {
      throw Error(path_ + ": " + ExplainNonCapture(path_, error.what()));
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

  void WriteGrowingSites(Screen& screen) {
    constexpr size_t kMostSites = 5;
    std::vector<const report::Site*> sites = GrowingSites();
    if (sites.empty()) return;
    sites.resize(std::min(sites.size(), view_.limit.value_or(kMostSites)));
    const report::ViewOptions options{.style = screen.style(), .resolve_frame = Resolver()};
    const report::DataTable table =
        report::tables::SiteTable({now_.report, options, report::Medium::kLog}, std::move(sites));
    screen.Heading("Growing sites (~ is an estimate)");
    WriteRows(table, table.items, screen);
  }

  // The application, and any other owner outside the ops that holds a hundredth of the live bytes.
  void WriteOwners(Screen& screen) const {
    constexpr size_t kMostOwners = 4;
    const Report& now = now_.report;
    std::vector<const Owner*> others = report::Ranked(now.owners, [&](const Owner& owner) {
      const bool is_other = owner.kind == OwnerKind::kRuntime || owner.kind == OwnerKind::kScope;
      return is_other && HeldNow(owner) >= now.total.live_bytes / 100 ? HeldNow(owner) : 0;
    });
    others.resize(std::min(others.size(), kMostOwners - 1));
    others.insert(others.begin(), &now.owners[kApplicationOwner]);
    report::TextTable table = EmptyTable("Outside ops", "Heap peak");
    for (const Owner* owner : others) {
      const size_t index = owner - now.owners.data();
      const bool was_there = earlier_ && index < earlier_->report.owners.size();
      table.rows.push_back(
          RowOf(screen, *owner, was_there ? earlier_->report.owners[index] : Owner{}));
    }
    screen.Table(std::move(table));
  }

  static report::TextTable EmptyTable(const char* heading, const char* peak_heading) {
    constexpr auto kFigure = Column::Kind::kFigure;
    return {{{heading, Column::Kind::kText},
             {"Live"},
             {peak_heading, kFigure, 1},
             {"Calls", kFigure, 4},
             {"Allocs", kFigure, 3},
             {"Allocs/s", kFigure, 2},
             {"Bytes/s", kFigure, 5}}};
  }

  static int64_t BlocksOf(const Owner& owner) {
    return owner.heap.allocations + owner.tensors.allocations;
  }
  static int64_t AllocatedBytesOf(const Owner& owner) {
    return owner.heap.allocated_bytes + owner.tensors.allocated_bytes;
  }

  std::vector<std::string> RowOf(const Screen& screen, const Owner& owner, const Owner& old) const {
    const Report& now = now_.report;
    const std::optional<int64_t> rate =
        now.sees_malloc ? Rate(BlocksOf(owner), BlocksOf(old)) : std::nullopt;
    return {DisplayName(now, owner),
            screen.Bytes(now.IfHeapSeen(HeldNow(owner))),
            screen.Bytes(now.IfHeapSeen(owner.heap.peak_bytes)),
            owner.IsOp() || owner.kind == OwnerKind::kScope ? Screen::Count(owner.calls) : "",
            Screen::Count(now.IfHeapSeen(BlocksOf(owner))),
            rate ? Screen::Count(rate) : "",
            rate ? screen.Bytes(Rate(AllocatedBytesOf(owner), AllocatedBytesOf(old))) : ""};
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

    report::TextTable table =
        EmptyTable("Op", grouping == report::Grouping::kNone ? "Heap peak" : "Heap peak <=");
    const report::OpRows ops(now, view_.query);
    const Owner none;
    const auto earlier_of = [&](const Owner* op) -> const Owner& {
      const auto found = earlier.find(key_of(*op));
      return found == earlier.end() ? none : *found->second;
    };
    std::vector<const Owner*> rows = ops.rows();
    if (const std::string& sort = view_.query.sort;
        sort == kByAllocationRate || sort == kByByteRate) {
      const auto figure_of = sort == kByByteRate ? AllocatedBytesOf : BlocksOf;
      std::ranges::stable_sort(rows, std::greater(), [&](const Owner* op) {
        return figure_of(*op) - figure_of(earlier_of(op));
      });
    }
    rows.resize(std::min(limit, rows.size()));
    for (const Owner* op : rows) table.rows.push_back(RowOf(screen, *op, earlier_of(op)));
    screen.Table(std::move(table));
  }

  std::string path_;
  std::optional<int> pid_;
  const report::ViewOptions& view_;
  report::FollowedCapture capture_;
  Sample now_;
  std::optional<Sample> earlier_;
  std::unique_ptr<report::Symbolizer> symbolizer_;
  std::pair<size_t, size_t> symbolized_;
};

// All processes of the target. With several, a frame has a row for each,
// and then the one that leaks or else the busiest.
class Monitors {
 public:
  explicit Monitors(const TopOptions& options) : target_(options.target), view_(options.view) {
    for (const std::string& path : CapturesOf(target_)) Add(path);
    if (monitors_.empty())
      throw Error(target_ + ": this directory has no capture" + TryForEmptyDirectory(target_));
  }

  bool IsRunning() const {
    return std::ranges::any_of(monitors_, [](const auto& one) { return one->IsRunning(); });
  }

  void Refresh() {
    for (const auto& monitor : monitors_) {
      if (monitor->IsRunning()) monitor->Refresh();
    }
    if (!IsRunning()) return;
    try {
      for (const std::string& path : CapturesOf(target_)) {
        if (std::ranges::none_of(monitors_, [&](const auto& one) { return one->path() == path; }))
          Add(path);
      }
    } catch (const Error&) {
      // A process that is starting or ending may have no capture to read. The next frame tries
      // again.
      return;
    }
  }

  void Press(char key) {
    if (key == 'p') {
      const bool is_paused = Lead().IsPaused();
      for (const auto& monitor : monitors_) monitor->SetPaused(!is_paused);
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

  std::string Frame(std::optional<WindowSize> window) {
    report::Style style = view_.style;
    if (window && window->columns > 0) style.width = std::max(window->columns, kNarrowestWidth);
    Screen screen(style);
    if (monitors_.size() > 1) {
      WriteProcesses(screen);
      screen.Gap();
    }
    Lead().Write(screen, window);
    return screen.Take();
  }

 private:
  // The pid that the user gave is the first capture's only if that process has one.
  void Add(const std::string& path) {
    std::optional<int> pid = monitors_.empty() ? AsPid(target_) : std::nullopt;
    try {
      if (pid && CaptureOf(target_) != path) pid.reset();
    } catch (const Error&) {
      pid.reset();
    }
    monitors_.push_back(std::make_unique<Monitor>(path, pid, view_));
  }

  Monitor& Lead() const {
    return **std::ranges::max_element(monitors_, {}, [](const auto& one) {
      const Report& report = one->report();
      return std::tuple(one->IsRunning(), report.leaks.answer == report::Leaks::kFound,
                        report.cycles.invokes, report.attached != Route::kNone);
    });
  }

  void WriteProcesses(Screen& screen) const {
    constexpr auto kFigure = Column::Kind::kFigure;
    report::TextTable table{{{"Process", Column::Kind::kText},
                             {"State", Column::Kind::kText, 5},
                             {"Live"},
                             {"Peak", kFigure, 4},
                             {"Invokes", kFigure, 1},
                             {"Invokes/s", kFigure, 3},
                             {"Leaks", Column::Kind::kText, 2},
                             {"Fastest site", Column::Kind::kText}}};
    for (const auto& monitor : monitors_) {
      const Report& now = monitor->report();
      const std::optional<int64_t> rate = monitor->InvokesASecond();
      const std::vector<const report::Site*> sites = monitor->GrowingSites();
      table.rows.push_back(
          {now.program + ' ' + std::to_string(now.pid), std::string(NameOf(now.ended)),
           screen.Bytes(now.IfHeapSeen(now.total.live_bytes)),
           screen.Bytes(now.IfHeapSeen(now.total.peak_bytes)),
           Screen::Count(static_cast<int64_t>(now.cycles.invokes)), rate ? Screen::Count(rate) : "",
           std::string(NameOf(now.leaks.answer)),
           sites.empty() ? "" : NameSite(now, *sites[0], monitor->Resolver()).Text()});
    }
    screen.Table(std::move(table));
  }

  std::string target_;
  report::ViewOptions view_;
  std::vector<std::unique_ptr<Monitor>> monitors_;  // Never empty.
};

void ShowLive(Monitors& monitor, double interval_seconds) {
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
  Monitors monitor(options);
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
