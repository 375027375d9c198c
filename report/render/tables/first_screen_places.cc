// The second answer: the parts of the footprint, and the lines and layers that hold the most.
#include <array>
#include <set>
#include <tuple>

#include "report/model/names.h"
#include "report/render/tables/breakdown.h"
#include "report/render/tables/first_screen.h"
#include "report/render/tables/plans.h"
#include "report/render/tables/sites.h"
#include "report/strings/units.h"

namespace tfmon::report::first_screen {
namespace {

struct Share {
  std::string what;
  int64_t bytes = 0;
};

// Empty for the parts of the RSS that are files or tfmon's, and so are not in the footprint.
std::string_view DescriptionOf(const Report& report, Part part) {
  constexpr std::array<std::string_view, kPartCount> kDescriptions = {
      "",
      "The delegate's packed weights and set-up",
      "The delegate's working memory",
      "Tensors in TFLite's arenas",
      "Tensors whose size changes",
      "The state and scratch memory of ops",
      "What the runtime's library holds outside ops",
      "The program's own heap",
      "Freed memory that the allocator keeps",
      "The allocator's headers and padding",
      "Memory that the program mapped itself",
      "",
      "Threads' stacks",
      "",
      "",
      "Memory that tfmon cannot explain"};
  if (part == Part::kApplicationHeap && report.IsSnapshot())
    return "Heap blocks with no known owner";
  if (part == Part::kOtherAnonymous && report.footprint.managed_heap != ManagedHeap::kNone)
    return "The language's own heap, and other mappings";
  if (part == Part::kOtherAnonymous && report.IsPython())
    return "Python's small objects, and other mappings";
  return kDescriptions[static_cast<size_t>(part)];
}

// Empty for a detail that stays in its part.
std::string_view DescriptionOf(Detail detail) {
  switch (detail) {
    case Detail::kVariables:
      return "The model's resource variables";
    case Detail::kKvCache:
      return "The model's KV cache";
    case Detail::kModelBuffer:
      return "Models that were read into memory";
    case Detail::kTensorBuffers:
      return "Buffers that the program gave to tensors";
    default:
      return "";
  }
}

// The footprint can peak between two breakdowns. The blocks' own peak may then say whose it was.
std::string DescriptionOfGap(const Report& report, int64_t bytes) {
  if (report.IsSnapshot()) return "Shared memory";
  const std::vector<const Owner*> owners = Ranked(report.owners, HeldAtPeak);
  const bool is_one_owners = report.sees_malloc && !owners.empty() &&
                             HeldAtPeak(*owners[0]) >= bytes &&
                             report.total.peak_bytes - HeldAtPeak(*owners[0]) < bytes / 2;
  if (!is_one_owners) return "More at the peak, which was not divided up";
  return "More at the peak, in " + (owners[0] == report.owners.data()
                                        ? "the program's own heap"
                                        : DisplayName(report, *owners[0]));
}

// Largest first. The breakdown is of the RSS at one moment, so files are taken out of it, and what
// the footprint had beyond it is added.
std::vector<Share> SharesOfFootprint(const Report& report, const RssBreakdown& breakdown) {
  std::array<int64_t, kPartCount> parts{};
  for (const BreakdownPart& part : breakdown.parts)
    parts[static_cast<size_t>(part.part)] = ClampedSize(part.resident_bytes);
  std::array<int64_t, kDetailCount> details{};
  for (const BreakdownDetail& item : breakdown.details) {
    const bool is_in_files = item.detail == Detail::kWeightCache ||
                             item.detail == Detail::kLinkedModel ||
                             item.detail == Detail::kSharedMemory;
    if (DescriptionOf(report, item.part).empty() ||
        (!is_in_files && DescriptionOf(item.detail).empty()))
      continue;
    parts[static_cast<size_t>(item.part)] -= ClampedSize(item.resident_bytes);
    details[static_cast<size_t>(item.detail)] += ClampedSize(item.resident_bytes);
  }
  // An estimate counts new pages of files as unexplained, although the kernel has told them apart.
  int64_t excess = -ClampedSize(std::min(breakdown.anonymous_bytes.value_or(INT64_MAX),
                                         report.needs.footprint_bytes.value_or(INT64_MAX)));
  for (size_t part = 0; part < kPartCount; ++part)
    excess += DescriptionOf(report, static_cast<Part>(part)).empty() ? 0 : parts[part];
  parts[static_cast<size_t>(Part::kUnexplained)] -= ClampedSize(excess);

  std::vector<Share> shares;
  const auto add = [&](std::string_view what, int64_t bytes) {
    if (!what.empty() && bytes > 0) shares.push_back({std::string(what), bytes});
  };
  for (size_t part = 0; part < kPartCount; ++part)
    add(DescriptionOf(report, static_cast<Part>(part)), parts[part]);
  for (size_t detail = 0; detail < kDetailCount; ++detail)
    add(DescriptionOf(static_cast<Detail>(detail)), details[detail]);

  int64_t beyond = ClampedSize(report.needs.footprint_bytes.value_or(0)) -
                   ClampedSize(breakdown.anonymous_bytes.value_or(INT64_MAX));
  const auto add_beyond = [&](std::string_view what, int64_t bytes) {
    bytes = std::min(ClampedSize(bytes), beyond);
    add(what, bytes);
    beyond -= bytes;
  };
  add_beyond("Shared memory, and files on a tmpfs",
             std::max(report.footprint.tmpfs_bytes, breakdown.ResidentIn(Detail::kSharedMemory)));
  add_beyond("Memory that was swapped out", breakdown.swapped_bytes.value_or(0));
  add_beyond(DescriptionOfGap(report, beyond), beyond);
  std::stable_sort(shares.begin(), shares.end(),
                   [](const Share& a, const Share& b) { return a.bytes > b.bytes; });
  return shares;
}

TextTable PartsOfFootprint(const View& view, const RssBreakdown& breakdown, size_t most) {
  std::vector<Share> shares = SharesOfFootprint(view.report, breakdown);
  int64_t whole = 0;
  for (const Share& share : shares) whole += share.bytes;
  whole = std::max(whole, ClampedSize(view.report.needs.footprint_bytes.value_or(0)));
  std::erase_if(shares, [&](const Share& share) { return share.bytes < whole / 50; });
  shares.resize(std::min(shares.size(), most));
  int64_t rest = whole;
  for (const Share& share : shares) rest -= share.bytes;
  if (rest > whole / 500) shares.push_back({"Everything else", rest});
  TextTable table{{{"Part", Column::Kind::kText},
                   {"Size"},
                   {"Share", Column::Kind::kFigure, 1},
                   {" ", Column::Kind::kText, 2}}};
  for (const auto& [what, bytes] : shares) {
    table.rows.push_back({what, view.options.style.Bytes(bytes), FormatShare(bytes, whole),
                          tables::breakdown::BarOf(bytes, whole)});
  }
  return table;
}

TextTable LargestProcesses(const View& view, size_t most) {
  const auto own_bytes_of = [](const Worker& worker) {
    return worker.own_bytes.value_or(worker.footprint_bytes.value_or(0));
  };
  const std::vector<const Worker*> workers = Ranked(view.report.workers, own_bytes_of);
  TextTable table{{{"Process", Column::Kind::kText},
                   {"Footprint"},
                   {"Not shared"},
                   {"Invokes", Column::Kind::kFigure, 1},
                   {"End", Column::Kind::kText, 2}}};
  const Style& style = view.options.style;
  for (const Worker* worker : std::span(workers).first(std::min(workers.size(), most))) {
    table.rows.push_back({ProcessName(worker->program, worker->pid),
                          style.Bytes(worker->footprint_bytes), style.Bytes(worker->own_bytes),
                          FormatCount(worker->invokes), worker->ending});
  }
  if (view.report.workers.size() > table.rows.size())
    table.rows.push_back(
        {AndMore(view.report.workers.size() - table.rows.size(), "worker"), "", "", "", ""});
  return table;
}

// A row is made only for the few that are shown, since a name may need the program's symbols.
struct Holder {
  int64_t bytes = 0;
  const Site* site = nullptr;
  const LayerInfo* layer = nullptr;
  const PlanInfo* plan = nullptr;
  const Owner* owner = nullptr;
  const HeldBlocks* blocks = nullptr;
};

std::vector<Holder> HoldersOf(const Report& report) {
  std::vector<Holder> holders;
  std::set<std::tuple<int, int, int>> with_layers;
  for (const LayerInfo& layer : report.layers) {
    if (!layer.IsInsideDelegate()) continue;
    with_layers.emplace(layer.model, layer.subgraph, layer.delegate_node);
    // The weights are not the delegate's own once a file backs them.
    const int64_t weights = report.applied.AreWeightsBacked()
                                ? 0
                                : ClampedSize(layer.packed_bytes.value_or(0)) +
                                      ClampedSize(layer.copy_bytes.value_or(0));
    holders.push_back(
        {.bytes = weights + ClampedSize(layer.indirection_bytes.value_or(0)), .layer = &layer});
  }
  for (const PlanInfo& plan : report.plans) holders.push_back({.bytes = plan.bytes, .plan = &plan});
  for (const HeldBlocks& held : report.held_blocks) {
    if (held.block_bytes != 0) holders.push_back({.bytes = held.bytes, .blocks = &held});
  }
  if (report.IsSnapshot()) return holders;
  for (const Owner& owner : report.owners) {
    // A call that never returned has left no layers and no plan.
    const bool is_told_by_layers =
        with_layers.contains({owner.model, owner.subgraph, owner.node}) &&
        (report.ended != Ending::kKilled ||
         std::ranges::none_of(report.in_flight, [&](const InFlight& thread) {
           return &report.owners[thread.owner] == &owner;
         }));
    if ((owner.IsOp() && !is_told_by_layers) || owner.kind == OwnerKind::kScope ||
        (owner.kind == OwnerKind::kSubgraph && report.plans.empty()))
      holders.push_back({.bytes = PeakOf(owner), .owner = &owner});
  }
  // An op is better known by its own name than by the line that invoked it.
  for (const Site* site : ListedSites(report)) {
    if (report.owners[site->owner].model < 0 && !site->IsRough() &&
        site->kind != AccountKind::kFileMapping) {
      holders.push_back(
          {.bytes = std::max(site->figures.bytes_at_peak, site->figures.live_bytes), .site = site});
    }
  }
  return holders;
}

std::vector<std::string> RowOfHolder(const View& view, const Holder& holder) {
  const Report& report = view.report;
  const Style& style = view.options.style;
  const std::string size = style.Bytes(holder.bytes);
  if (const HeldBlocks* held = holder.blocks)
    return {FormatCountOf(held->count, "block") + " of " + FormatCount(held->block_bytes) + " B",
            size, "Their owner is unknown"};
  if (const Site* site = holder.site) {
    const SiteName name = NameSite(report, *site, view.options.resolve_frame);
    const std::string remark = tables::RemarkOn(report, *site);
    return {name.Text(), tables::BytesText(*site, holder.bytes, style),
            (remark.empty() ? "" : '(' + remark + ") ") + name.Source()};
  }
  if (const LayerInfo* layer = holder.layer) {
    const bool is_pointers = layer->indirection_bytes > holder.bytes / 2;
    return {
        DisplayName(report, *layer), size,
        is_pointers ? "The delegate's tables of pointers" : "The delegate's copy of its weights"};
  }
  if (const PlanInfo* plan = holder.plan) {
    const LayerInfo* layer = tables::plans::FullestLayerOf(report, *plan);
    const std::string block(TitleOf(plan->kind));
    if (layer == nullptr)
      return {DisplayName(report, report.owners[plan->owner]), size, "Its " + block};
    return {DisplayName(report, *layer), size, "It fills the " + block};
  }
  const Owner& owner = *holder.owner;
  return {DisplayName(report, owner), size,
          owner.IsOp()                      ? "The most that this op held"
          : owner.kind == OwnerKind::kScope ? "The most that this named scope held"
                                            : "Its arena"};
}

// The model's largest holder is there even if it is small, to show that the model is not the cause.
TextTable LargestHolders(const View& view, size_t most) {
  const std::vector<Holder> all = HoldersOf(view.report);
  TextTable table{
      {{view.report.IsSnapshot() ? "Largest blocks and layers" : "Largest lines and layers",
        Column::Kind::kText},
       {"Size"},
       {" ", Column::Kind::kText, 1}}};
  const int64_t least = ClampedSize(view.report.needs.footprint_bytes.value_or(0)) / 20;
  const auto models_bytes_of = [](const Holder& holder) {
    const bool is_models = holder.site == nullptr && holder.blocks == nullptr &&
                           (holder.owner == nullptr || holder.owner->model >= 0);
    return is_models ? holder.bytes : 0;
  };
  const auto largest = std::ranges::max_element(all, {}, models_bytes_of);
  const std::vector<const Holder*> shown = Ranked(all, [&](const Holder& holder) {
    if (holder.bytes >= least) return holder.bytes;
    return &holder == &*largest ? models_bytes_of(holder) : 0;
  });
  for (const Holder* holder : std::span(shown).first(std::min(shown.size(), most)))
    table.rows.push_back(RowOfHolder(view, *holder));
  return table;
}

}  // namespace

Answer WhereItGoes(const View& view, size_t most_items) {
  const Report& report = view.report;
  Answer answer{"Where does that go?"};
  if (IsOneOfSeveral(report)) {
    answer.Show(LargestProcesses(view, most_items));
    answer.Say("The rest of this screen is about " + ProcessName(report.program, report.pid) + '.');
  }
  if (report.breakdown) {
    answer.Show(PartsOfFootprint(view, *report.breakdown, most_items + 1));
  } else {
    answer.Say("That is unknown, because tfmon did not divide up this process's memory.");
  }
  if (report.sees_malloc || report.IsSnapshot()) answer.Show(LargestHolders(view, most_items));
  return answer;
}

}  // namespace tfmon::report::first_screen
