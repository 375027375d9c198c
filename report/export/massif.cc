// Valgrind Massif's output: the total over time, with trees of who held it at the peak and the end.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ostream>

#include "report/export/event_walk.h"
#include "report/export/exports.h"
#include "report/export/holders.h"
#include "report/export/wording.h"
#include "report/model/names.h"
#include "report/strings/escape.h"

namespace tfmon::report {
namespace {

// ms_print draws 72 columns and lists every snapshot.
constexpr int64_t kIntervals = 100;
constexpr size_t kMaxTreeDepth = 200;

// ms_print drops whatever follows a '#'.
std::string ForMassif(std::string_view one_line) {
  std::string text;
  for (const char c : one_line) text += c == '#' ? "\\x23" : std::string(1, c);
  return text;
}

using Path = std::vector<std::string>;

// The nodes of the tree between a holder's owner and the holder. There is at least one.
Path PathOf(const Holder& holder, Symbolizer& symbolizer) {
  if (holder.tensor != nullptr) return {"tensor " + ForTerminal(holder.tensor->name)};
  Path path;
  if (holder.site != nullptr) {
    for (const Frame& frame : symbolizer.CallersOf(*holder.site)) {
      if (path.size() < kMaxTreeDepth) path.push_back(ForTerminal(frame.Text()));
    }
  }
  if (path.empty()) path.emplace_back(NameOf(holder.allocator));
  return path;
}

// massif-visualizer's chart has a band for each child of the root. If a child does not branch at
// once, the band is named after the first node below it that does. So owners come first, and frames
// that all of an owner's stacks begin with are repeated in each branch.
class Tree {
 public:
  Tree(const Report& report, int64_t Figures::* figure, Symbolizer& symbolizer) {
    const std::vector<std::string> labels = DistinctLabels(report);
    std::map<std::string, std::map<Path, int64_t>> owners;
    for (const Holder& holder : HoldersOf(report)) {
      const int64_t bytes = holder.figures.*figure;
      if (bytes > 0) owners[labels[holder.owner]][PathOf(holder, symbolizer)] += bytes;
    }
    for (const auto& [label, paths] : owners) {
      const Path& first = paths.begin()->first;
      const Path& last = paths.rbegin()->first;
      const auto shared = static_cast<size_t>(
          std::mismatch(first.begin(), first.end(), last.begin(), last.end()).first -
          first.begin());
      for (const auto& [path, bytes] : paths) {
        size_t node = Add(0, {label, ""}, bytes);
        const std::string branch = shared < path.size() ? path[shared] : "";
        for (const std::string& step : path) node = Add(node, {step, branch}, bytes);
      }
    }
  }

  void Write(std::ostream& out, int64_t total_bytes) {
    nodes_[0].bytes = total_bytes;
    Write(out, "(heap, arenas and dynamic tensors)", nodes_[0], 0);
  }

 private:
  using Key = std::pair<std::string, std::string>;  // A label, and the branch that it is in.
  struct Node {
    int64_t bytes = 0;
    std::map<Key, size_t> children;
  };

  size_t Add(size_t parent, const Key& key, int64_t bytes) {
    const size_t node = nodes_[parent].children.try_emplace(key, nodes_.size()).first->second;
    if (node == nodes_.size()) nodes_.emplace_back();
    nodes_[node].bytes += bytes;
    return node;
  }

  void Write(std::ostream& out, std::string_view label, const Node& node, size_t depth) const {
    out << fmt::format("{:{}}n{}: {} {}\n", "", depth, node.children.size(),
                       std::max<int64_t>(node.bytes, 0), ForMassif(label));
    // ms_print expects the largest first.
    std::vector<std::pair<Key, size_t>> children(node.children.begin(), node.children.end());
    std::stable_sort(children.begin(), children.end(), [&](const auto& left, const auto& right) {
      return nodes_[left.second].bytes > nodes_[right.second].bytes;
    });
    for (const auto& [key, child] : children) Write(out, key.first, nodes_[child], depth + 1);
  }

  std::vector<Node> nodes_{1};
};

enum class TreeKind : uint8_t { kNone, kPeak, kEnd };

struct MassifSnapshot {
  int64_t nanoseconds = 0;
  int64_t bytes = 0;
  TreeKind tree = TreeKind::kNone;
};

// Keeps each interval's highest total, and its last so that a spike is not drawn as a plateau.
class Curve {
 public:
  explicit Curve(const OpenCapture& capture)
      : window_(WindowOf(capture)),
        interval_nanoseconds_(((window_.end - window_.begin) / kIntervals) + 1),
        peak_bytes_(capture.report.total.peak_bytes),
        levels_(capture.timeline->StartingLiveBytes()) {
    if (capture.timeline->Size() > 0) snapshots_.push_back({window_.begin, Total()});
  }

  void Add(const TimelineEvent& event) {
    if (event.type == EventType::kSubgraph) ++subgraph_spans_;
    // The totals at the two ends are known whole; here they would come one allocator at a time.
    if (IsSpan(event.type) ||
        (event.type == EventType::kLevel && event.nanoseconds >= window_.end)) {
      return;
    }
    levels_[static_cast<size_t>(event.allocator)] = event.live_bytes;
    const MassifSnapshot now = {std::min(event.nanoseconds, window_.end), Total()};
    const int64_t interval = (now.nanoseconds - window_.begin) / interval_nanoseconds_;
    if (interval != interval_) snapshots_.insert(snapshots_.end(), 2, now);
    interval_ = interval;
    if (MassifSnapshot& highest = snapshots_.end()[-2]; now.bytes > highest.bytes) highest = now;
    snapshots_.back() = now;
  }

  // The peak's bytes and holders come from the counters, which do not say when it was.
  std::vector<MassifSnapshot> Finish(const Report& report, Caveats& caveats) {
    // The end's snapshot is the last interval's last.
    if (interval_ == (window_.end - window_.begin) / interval_nanoseconds_) snapshots_.pop_back();
    const auto is_same = [](const MassifSnapshot& left, const MassifSnapshot& right) {
      return left.nanoseconds == right.nanoseconds && left.bytes == right.bytes;
    };
    snapshots_.erase(std::unique(snapshots_.begin(), snapshots_.end(), is_same), snapshots_.end());
    snapshots_.push_back({window_.end, report.total.live_bytes, TreeKind::kEnd});
    const auto end = snapshots_.end() - 1;
    auto place =
        end->bytes >= peak_bytes_ ? end : std::max_element(snapshots_.begin(), end + 1, IsLower);
    bool is_on_curve = true;
    if (place->bytes < peak_bytes_ &&
        (report.events.lost > 0 || report.events.capacity == 0 || report.events.has_gaps)) {
      std::string_view where = "at the curve's highest point";
      is_on_curve = !WasInLostEvents(report, place->bytes);
      if (!is_on_curve) {
        const bool is_first = report.events.when_full == WhenFull::kOverwrite;
        place = is_first ? snapshots_.begin() : end;
        where = is_first ? "first" : "at the end";
      }
      caveats.push_back(
          fmt::format("No event shows when the peak was, so its snapshot stands {}.", where));
    }
    const MassifSnapshot peak = {place->nanoseconds, peak_bytes_, TreeKind::kPeak};
    if (is_on_curve && place != end) {
      *place = peak;
    } else {
      snapshots_.insert(place, peak);
    }
    return snapshots_;
  }

 private:
  static bool IsLower(const MassifSnapshot& left, const MassifSnapshot& right) {
    return left.bytes < right.bytes;
  }

  // Each allocator's level is as old as its last event, so the sum can be too high.
  int64_t Total() const {
    return std::min(peak_bytes_, std::accumulate(levels_.begin(), levels_.end(), int64_t{0}));
  }

  bool WasInLostEvents(const Report& report, int64_t highest) const {
    // Small blocks have no event, and the heap can move by 1/64 or 64 KiB before its level has one.
    const int64_t near_peak =
        peak_bytes_ - (peak_bytes_ / 32) - (128 << 10) - report.peak_uncertainty_bytes;
    if (highest < near_peak) return true;
    // On a plateau, only the count of invokes can tell when the peak was.
    const auto first_tenth = snapshots_.begin() + (std::ssize(snapshots_) / 10) + 1;
    return report.events.LacksOldest() &&
           std::max_element(snapshots_.begin(), first_tenth, IsLower)->bytes >= near_peak &&
           report.invokes_at_peak + subgraph_spans_ + 1 <
               static_cast<int64_t>(report.cycles.invokes);
  }

  const TimeWindow window_;
  const int64_t interval_nanoseconds_;
  const int64_t peak_bytes_;
  std::array<int64_t, kAllocatorCount> levels_;
  int64_t interval_ = -1;
  int64_t subgraph_spans_ = 0;
  std::vector<MassifSnapshot> snapshots_;
};

}  // namespace

Caveats ExportMassif(const OpenCapture& capture, std::ostream& out, const ExportOptions& options) {
  const Report& report = capture.report;
  Curve curve(capture);
  Caveats caveats =
      WalkEvents(capture, out, options, [&](const TimelineEvent& event) { curve.Add(event); });
  const std::vector<MassifSnapshot> snapshots = curve.Finish(report, caveats);
  Symbolizer symbolizer(report);
  Tree at_peak(report, &Figures::bytes_at_peak, symbolizer);
  Tree at_end(report, &Figures::live_bytes, symbolizer);
  Append(caveats, StackCaveats(report, symbolizer));

  // One line, because massif-visualizer takes no more.
  out << "desc: exported by tfmon";
  if (!report.label.empty()) out << " from " << ForMassif(ProcessLabel(report));
  out << '.';
  for (const std::string& caveat : caveats) out << ' ' << ForMassif(ForTerminal(caveat));
  out << "\ncmd: " << ForMassif(ForTerminal(report.command_line)) << "\ntime_unit: ms\n";
  int number = 0;
  for (const MassifSnapshot& snapshot : snapshots) {
    constexpr std::array kTreeKinds = {"empty", "peak", "detailed"};
    const int64_t bytes = std::max<int64_t>(snapshot.bytes, 0);
    out << fmt::format(
        "#-----------\nsnapshot={}\n#-----------\n"
        "time={}\nmem_heap_B={}\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree={}\n",
        number++, snapshot.nanoseconds / 1'000'000, bytes,
        kTreeKinds[static_cast<size_t>(snapshot.tree)]);
    if (snapshot.tree == TreeKind::kPeak) at_peak.Write(out, bytes);
    if (snapshot.tree == TreeKind::kEnd) at_end.Write(out, bytes);
  }
  return caveats;
}

}  // namespace tfmon::report
