// Merges call stacks by owner and function.
#include "report/page/call_tree.h"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>
#include <utility>

#include "report/model/names.h"
#include "report/model/sites.h"
#include "report/symbols/symbolizer.h"

namespace tfmon::report {
namespace {

constexpr size_t kMostNodes = 100'000;
constexpr std::array kDrawn = {&Figures::bytes_at_peak, &Figures::live_bytes,
                               &Figures::allocated_bytes, &Figures::allocations};

// Orders the stacks by the largest share that a stack has of any figure, so that every view keeps
// its wide frames.
std::vector<const CallSite*> LargestFirst(const std::vector<CallSite>& sites) {
  Figures all;
  for (const CallSite& site : sites) all += site.figures;
  return Ranked(sites, [&](const CallSite& site) {
    double share = 0;
    for (const auto figure : kDrawn) {
      const auto whole = static_cast<double>(std::max<int64_t>(all.*figure, 1));
      share = std::max(share, static_cast<double>(site.figures.*figure) / whole);
    }
    return share;
  });
}

class TreeBuilder {
 public:
  explicit TreeBuilder(CallTree& tree) : tree_(tree) { tree.nodes.push_back({0, NameId("all")}); }

  size_t Child(size_t parent, const std::string& name) {
    const size_t id = NameId(name);
    const auto [entry, is_new] = children_.try_emplace({parent, id}, tree_.nodes.size());
    if (is_new) tree_.nodes.push_back({parent, id});
    return entry->second;
  }

 private:
  size_t NameId(const std::string& name) {
    const auto [entry, is_new] = name_ids_.try_emplace(name, tree_.names.size());
    if (is_new) tree_.names.push_back(name);
    return entry->second;
  }

  CallTree& tree_;
  std::unordered_map<std::string, size_t> name_ids_;
  std::map<std::pair<size_t, size_t>, size_t> children_;
};

}  // namespace

CallTree BuildCallTree(const Report& report) {
  CallTree tree;
  TreeBuilder builder(tree);
  Symbolizer symbolizer(report);
  for (const CallSite* site : LargestFirst(StacksToDraw(report))) {
    size_t node = 0;
    if (tree.nodes.size() < kMostNodes) {
      node = builder.Child(node, DisplayName(report, report.owners[site->owner]));
      const std::vector<Frame> frames = symbolizer.Resolve(*site);
      for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
        // A script may be one long function, so its lines stay apart.
        node = builder.Child(node, frame->is_python ? frame->Text() : frame->Name());
      }
    } else {
      node = builder.Child(node, "(smaller stacks)");
      ++tree.folded_stacks;
    }
    tree.nodes[node].own += site->figures;
    tree.nodes[node].grown_bytes += GrownBytesOf(report, *site);
  }
  tree.caveats = symbolizer.Caveats();
  return tree;
}

}  // namespace tfmon::report
