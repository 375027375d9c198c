// Makes cells, turns their values into text, and adds the columns that several tables share.
#include "report/render/rows/row.h"

#include <algorithm>
#include <cmath>

#include "report/model/names.h"
#include "report/model/time_series.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

using Kind = Cell::Kind;

Cell& Add(Row& row, std::string_view key, Kind kind, std::optional<int64_t> number = 0) {
  Cell& cell = row.cells.emplace_back();
  cell.key = key;
  cell.kind = kind;
  cell.number = number.value_or(0);
  return cell.KnownIf(number.has_value());
}

Cell& AddLiteral(Row& row, std::string_view key, int64_t order, std::string text) {
  Cell& cell = Add(row, key, Kind::kLiteral, order);
  cell.text = std::move(text);
  return cell;
}

Cell& AddItems(Row& row, std::string_view key, Kind kind, Row items) {
  Cell& cell = Add(row, key, kind, std::ssize(items.cells));
  cell.items = std::move(items.cells);
  return cell;
}

}  // namespace

std::string Cell::ForPeople(const Style& style) const {
  if (shown) return *shown;
  if (state != State::kKnown) return ForMachines();
  if (kind == Kind::kBytes) return text.empty() ? style.Bytes(number) : text + " B";
  if (kind == Kind::kCount) return FormatCount(number);
  if (items.empty()) return ForMachines();
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const Cell& item : items) texts.push_back(item.ForPeople(style));
  return Join(texts, kind == Kind::kList ? ", " : " ");
}

std::string Cell::ForMachines() const {
  if (state != State::kKnown) return state == State::kUnknown ? "unknown" : "";
  if (kind == Kind::kText || kind == Kind::kLiteral || !text.empty()) return text;
  if (IsFigure()) return std::to_string(number);
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const Cell& item : items) texts.push_back(item.ForMachines());
  return Join(texts, kind == Kind::kList && !items.empty() && !items[0].IsFigure() ? "; " : " ");
}

Cell& Row::Text(std::string_view key, std::string_view text) {
  Cell& cell = Add(*this, key, Kind::kText);
  cell.text = text;
  return cell;
}

Cell& Row::Bytes(std::string_view key, std::optional<int64_t> bytes) {
  return Add(*this, key, Kind::kBytes, bytes);
}

Cell& Row::Amount(std::string_view key, double bytes) {
  Cell& cell = Bytes(key, Rounded(bytes));
  if (std::string text = FormatAmount(bytes); text.find('.') != std::string::npos)
    cell.text = std::move(text);
  return cell;
}

Cell& Row::Count(std::string_view key, std::optional<int64_t> count) {
  return Add(*this, key, Kind::kCount, count);
}

Cell& Row::Index(std::string_view key, int64_t index) {
  return Add(*this, key, Kind::kIndex, index).AbsentIf(index < 0);
}

Cell& Row::Unsigned(std::string_view key, uint64_t value) {
  return AddLiteral(*this, key, static_cast<int64_t>(value), std::to_string(value));
}

Cell& Row::Decimal(std::string_view key, std::optional<double> value, int decimals) {
  const double thousandths = std::clamp(value.value_or(0) * 1000, -1e18, 1e18);
  return AddLiteral(*this, key, std::isnan(thousandths) ? 0 : static_cast<int64_t>(thousandths),
                    FormatDecimal(value.value_or(0), decimals))
      .KnownIf(value.has_value());
}

Cell& Row::Flag(std::string_view key, bool value) {
  return AddLiteral(*this, key, value ? 1 : 0, value ? "true" : "false");
}

Cell& Row::Share(int64_t part, int64_t whole) {
  return AddLiteral(*this, "", part, FormatShare(part, whole));
}

Cell& Row::Object(std::string_view key, std::optional<Row> members) {
  const bool is_absent = !members;
  return AddItems(*this, key, Kind::kObject, std::move(members).value_or(Row()))
      .AbsentIf(is_absent);
}

Cell& Row::List(std::string_view key, const std::vector<int>& indices) {
  Row items;
  for (const int index : indices) Add(items, "", Kind::kIndex, index);
  return AddItems(*this, key, Kind::kList, std::move(items));
}

Cell& Row::List(std::string_view key, const std::vector<std::string>& texts) {
  Row items;
  for (const std::string& text : texts) items.Text("", text);
  return AddItems(*this, key, Kind::kList, std::move(items));
}

Cell& Row::List(std::string_view key, std::vector<Row> objects) {
  Row items;
  for (Row& object : objects) items.Object("", std::move(object));
  return AddItems(*this, key, Kind::kList, std::move(items));
}

std::optional<size_t> Row::Find(std::string_view name) const {
  for (const auto word : {&Cell::alias, &Cell::key}) {
    for (size_t place = 0; place < cells.size(); ++place) {
      if (cells[place].*word == name) return place;
    }
  }
  return std::nullopt;
}

std::optional<size_t> Row::FindSortColumn(std::string_view name) const {
  if (name.empty()) return std::nullopt;
  for (const auto word : {&Cell::alias, &Cell::key, &Cell::heading}) {
    for (size_t place = 0; place < cells.size(); ++place) {
      const Cell& cell = cells[place];
      if (IsSameName(word == &Cell::heading ? cell.BareHeading() : cell.*word, name)) return place;
    }
  }
  return std::nullopt;
}

void AddOwner(Row& row, const Owner& owner) {
  const bool has_phase =
      owner.IsOp() && (owner.grouping == Grouping::kNone || owner.grouping == Grouping::kPhase);
  row.Index("model", owner.model);
  row.Index("subgraph", owner.subgraph);
  row.Index("node", owner.node);
  row.Text("name", owner.name);
  row.Text("phase", has_phase ? NameOf(owner.phase) : "");
  row.Text("label", LabelOf(owner));
}

Cell& AddDisplayName(Row& row, const Report& report, const Owner& owner) {
  return row.Text("", DisplayName(report, owner));
}

void AddFigures(Row& row, const Figures& figures, bool is_known) {
  row.Count("allocations", figures.allocations).KnownIf(is_known);
  row.Count("frees", figures.frees).KnownIf(is_known);
  row.Bytes("allocated_bytes", figures.allocated_bytes).KnownIf(is_known).Alias("allocated");
  row.Bytes("live_bytes", figures.live_bytes).KnownIf(is_known).Alias("live");
  row.Bytes("peak_bytes", figures.peak_bytes).KnownIf(is_known).Alias("peak");
}

void AddCycles(Row& row, const Report& report, const Cycles& cycles) {
  const bool has_past = !report.IsSnapshot();
  row.Count("invokes", cycles.invokes).KnownIf(has_past).Alias("calls");
  row.Count("steady_invokes", cycles.steady_invokes).KnownIf(has_past);
  row.Count("interpreters_created", cycles.interpreters_created).KnownIf(has_past);
  row.Count("interpreters_ended", cycles.interpreters_ended).KnownIf(has_past);
  row.Count("interpreters_alive", cycles.interpreters_created - cycles.interpreters_ended)
      .KnownIf(report.KnowsInterpreters());
}

}  // namespace tfmon::report
