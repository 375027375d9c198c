#include "report/export/holders.h"

#include <fmt/format.h>

#include "report/names.h"
#include "report/text/escape.h"

namespace tfmon::report {
namespace {

void Subtract(Figures& whole, const Figures& part) {
  whole.allocations -= part.allocations;
  whole.frees -= part.frees;
  whole.allocated_bytes -= part.allocated_bytes;
  whole.live_bytes -= part.live_bytes;
  whole.bytes_at_peak -= part.bytes_at_peak;
}

}  // namespace

const Figures& FiguresOf(const Owner& owner, Allocator allocator) {
  if (allocator == Allocator::kHeap) return owner.heap;
  return allocator == Allocator::kArena ? owner.arenas : owner.tensors;
}

std::vector<Holder> HoldersOf(const Report& report) {
  std::vector<Holder> holders;
  for (size_t owner = 0; owner < report.owners.size(); ++owner) {
    for (const Allocator allocator : kAllocators) {
      holders.push_back({.owner = owner,
                         .allocator = allocator,
                         .figures = FiguresOf(report.owners[owner], allocator)});
    }
  }
  const auto split_off = [&](const Holder& part) {
    const size_t rest = (part.owner * kAllocatorCount) + static_cast<size_t>(part.allocator);
    Subtract(holders[rest].figures, part.figures);
    holders.push_back(part);
  };
  for (const CallSite& site : report.call_sites) {
    split_off({site.owner, Allocator::kHeap, &site, nullptr, site.figures});
  }
  for (const DynamicTensor& tensor : report.tensors) {
    split_off({tensor.owner, Allocator::kDynamic, nullptr, &tensor, tensor.figures});
  }
  std::erase_if(holders, [](const Holder& holder) {
    const Figures& figures = holder.figures;
    return figures.allocations == 0 && figures.live_bytes == 0 && figures.bytes_at_peak == 0;
  });
  return holders;
}

std::string DistinctLabel(const Report& report, const Owner& owner) {
  std::string place;
  if (report.models.size() > 1 && owner.model >= 0) place = fmt::format("model {}", owner.model);
  if (owner.IsOp() && owner.subgraph != 0) {
    place += fmt::format("{}subgraph {}", place.empty() ? "" : ", ", owner.subgraph);
  }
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
  if (index >= report.models.size() || report.models[index].path.empty()) {
    return fmt::format("model {}", model);
  }
  const std::string& path = report.models[index].path;
  return fmt::format("model {} ({})", model, ForTerminal(path.substr(path.rfind('/') + 1)));
}

}  // namespace tfmon::report
