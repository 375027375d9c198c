// What to change, and what it would save.
#include "report/render/tables/remedies.h"

namespace tfmon::report::tables::remedies {
namespace {

DataTable Make(const View& view) {
  DataTable table =
      TableOf(view.report.remedies, [](const Remedy& remedy, Row& row) { row = RowOf(remedy); });
  table.title = "Remedies ('tfmon advise' shows how)";
  table.noun = "change";
  table.rows_in_log = SIZE_MAX;
  if (view.medium != Medium::kLog || !view.HasSummary()) return table;
  // The first screen has only those that are likely to make a difference.
  constexpr size_t kMostRows = 3;
  const int64_t least = view.report.breakdown ? view.report.breakdown->rss_bytes / 20 : 0;
  std::erase_if(table.items, [&](size_t item) {
    const Remedy& remedy = view.report.remedies[item];
    return remedy.key == "without_xnnpack" ||
           std::max(remedy.RssBytes(), remedy.anonymous_bytes) < least;
  });
  table.items.resize(std::min(table.items.size(), kMostRows));
  return table;
}

}  // namespace

std::string SavingsOf(const Remedy& remedy, const Style& style) {
  const auto less = [&](int64_t bytes, const std::string& what) {
    if (bytes == 0) return (remedy.is_bound ? "no less " : "the same ") + what;
    return (remedy.is_bound ? "at most " : "") + style.Bytes(bytes) + " less " + what;
  };
  return less(remedy.RssBytes(), "RSS") + ", " + less(remedy.anonymous_bytes, "anonymous memory");
}

Row RowOf(const Remedy& remedy) {
  Row row;
  row.Text("key", remedy.key).Alias("name");
  row.Text("title", remedy.title).Show("Change");
  row.Bytes("saves_rss_bytes", remedy.RssBytes()).Show("Less RSS").Alias("peak");
  row.Bytes("saves_anonymous_bytes", remedy.anonymous_bytes).Show("Less anonymous");
  row.Flag("at_most", remedy.is_bound).Show(" ").ShownAs(remedy.is_bound ? "at most" : "");
  row.Text("how", remedy.code.empty() ? remedy.how : remedy.how + '\n' + remedy.code);
  row.Text("cost", remedy.cost).ShowOnPage("Cost");
  row.List("models", remedy.models).ShowOnPage("Models");
  row.Text("language", remedy.language).AbsentIf(remedy.code.empty());
  return row;
}

extern const TableDefinition kTable{
    .name = "remedies", .make = Make, .queried = Queried::kWhenNamed};

}  // namespace tfmon::report::tables::remedies
