// Who held the live bytes when the total was at its peak.
#include "report/model/owners.h"
#include "report/render/rows/owner_columns.h"
#include "report/render/rows/table.h"

namespace tfmon::report::tables::peak {
namespace {

constexpr size_t kLeastRows = 4;

DataTable Make(const View& view) {
  const Report& report = view.report;
  std::vector<const Owner*> holders = Ranked(report.owners, HeldAtPeak);
  if (view.medium != Medium::kMachine && !report.sees_malloc) holders.clear();
  const size_t all = holders.size();
  while (view.IsWholeLog() && !view.options.limit && holders.size() > kLeastRows &&
         HeldAtPeak(*holders.back()) < HeldAtPeak(*holders[0]) / 1000) {
    holders.pop_back();
  }
  DataTable table = TableOf(std::move(holders), [&report](const Owner* holder, Row& row) {
    const Owner& owner = holder != nullptr ? *holder : report.owners[0];
    AddOwner(row, owner);
    AddPlace(row, report, owner).Show("Owner");
    row.Bytes("", HeldAtPeak(owner)).Show("Held").Alias("peak");
    row.Share(HeldAtPeak(owner), report.total.peak_bytes).Show("Share").Alias("at-peak");
    row.Bytes("bytes_at_peak", owner.heap.bytes_at_peak)
        .KnownIf(report.sees_malloc)
        .Show("Heap", 1)
        .BlankIfZero();
    row.Bytes("tensor_bytes_at_peak", owner.tensors.bytes_at_peak)
        .Show("Tensors", 3)
        .Position(1)
        .BlankIfZero()
        .Alias("tensors");
    row.Bytes("arena_bytes_at_peak", owner.arenas.bytes_at_peak).Show("Arena", 2).BlankIfZero();
  });
  table.title = "Who holds the peak of " + view.options.style.Bytes(report.total.peak_bytes);
  table.noun = "owner";
  table.rows_left_out = all - table.items.size();
  return table;
}

}  // namespace

extern const TableDefinition kTable{
    .name = "peak", .make = Make, .queried = Queried::kWhenNamed, .json_key = "peak_holders"};

}  // namespace tfmon::report::tables::peak
