// One row of a table. Each cell holds a value and describes its column, so that one statement
// defines a column for every view:
//
//   row.Bytes("largest_bytes", tensor.largest_bytes).Show("Largest").Alias("peak");
//             \_ JSON, CSV and --sort                \_ log and page  \_ also for --sort
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/model/report.h"
#include "report/strings/screen.h"

namespace tfmon::report {

struct Cell {
  enum class Kind : uint8_t { kText, kBytes, kCount, kIndex, kLiteral, kList, kObject };
  enum class State : uint8_t {
    kKnown,
    kAbsent,   // It does not apply to this row.
    kUnknown,  // It applies, but the capture cannot tell.
  };

  // The column, which must be the same in every row. These are tfmon's own words, and need no
  // escaping. With no key it is left out of JSON and CSV; with no heading, of the log and the page.
  std::string_view key;
  std::string_view alias;
  std::string_view heading;
  std::string_view help;
  Kind kind = Kind::kText;
  int8_t position = 0;
  int8_t drop_order = 0;
  bool is_page_only = false;

  State state = State::kKnown;
  int64_t number = 0;       // What it sorts by, unless it is text.
  std::string text;         // Of kText, not escaped, of kLiteral, and of a fraction in kBytes.
  std::vector<Cell> items;  // Of kList and kObject.
  std::optional<std::string> shown;

  // In a narrow terminal the highest drop order goes first, and 0 always stays. A column that is
  // blank in every row is left out.
  Cell& Show(std::string_view title, int8_t order = 0) {
    heading = title;
    drop_order = order;
    return *this;
  }
  // For a column that the log has no room for.
  Cell& ShowOnPage(std::string_view title) {
    is_page_only = true;
    return Show(title);
  }
  // Moves the column left (negative) or right for people. Machines get the order of the row.
  Cell& Position(int8_t place) {
    position = place;
    return *this;
  }
  // The page shows this over the heading.
  Cell& Help(std::string_view sentence) {
    help = sentence;
    return *this;
  }
  // A second name for queries, which wins over another column's key. See query.h.
  Cell& Alias(std::string_view name) {
    alias = name;
    return *this;
  }
  Cell& KnownIf(bool is_known) {
    if (!is_known) state = State::kUnknown;
    return *this;
  }
  Cell& AbsentIf(bool is_absent) {
    if (is_absent) state = State::kAbsent;
    return *this;
  }
  // What people see in place of the value.
  Cell& ShownAs(std::string replacement) {
    shown = std::move(replacement);
    return *this;
  }
  Cell& BlankIf(bool is_blank) { return is_blank ? ShownAs("") : *this; }
  Cell& BlankIfZero() { return BlankIf(state == State::kKnown && number == 0); }

  // The heading without a remark in brackets: "Part" for "Part (~ is inferred)".
  std::string_view BareHeading() const { return heading.substr(0, heading.find(" (")); }
  bool IsFigure() const {
    return kind != Kind::kText && kind != Kind::kList && kind != Kind::kObject;
  }
  // Neither is escaped. Both give "unknown", and nothing for an absent value.
  std::string ForPeople(const Style& style) const;
  std::string ForMachines() const;
};

struct Row {
  std::vector<Cell> cells;

  // Each adds a cell. The reference lasts until the next one is added.
  Cell& Text(std::string_view key, std::string_view text);
  Cell& Bytes(std::string_view key, std::optional<int64_t> bytes);
  // Bytes, which can be a fraction of one.
  Cell& Amount(std::string_view key, double bytes);
  Cell& Count(std::string_view key, std::optional<int64_t> count);
  // Negative where it does not apply.
  Cell& Index(std::string_view key, int64_t index);
  Cell& Unsigned(std::string_view key, uint64_t value);
  Cell& Decimal(std::string_view key, std::optional<double> value, int decimals);
  Cell& Flag(std::string_view key, bool value);
  // "12.5%", for people only.
  Cell& Share(int64_t part, int64_t whole);
  // Null if there is none.
  Cell& Object(std::string_view key, std::optional<Row> members);
  Cell& List(std::string_view key, const std::vector<int>& indices);
  Cell& List(std::string_view key, const std::vector<std::string>& texts);
  Cell& List(std::string_view key, std::vector<Row> objects);

  // Where the cell with this alias stands, or else the one with this key.
  std::optional<size_t> Find(std::string_view name) const;
  // The same for --sort, which also takes a heading, in any case and without its punctuation.
  std::optional<size_t> FindSortColumn(std::string_view name) const;
  // The cell must exist.
  const Cell& operator[](std::string_view name) const {
    return cells.at(Find(name).value_or(SIZE_MAX));
  }
  Cell& operator[](std::string_view name) { return cells.at(Find(name).value_or(SIZE_MAX)); }
};

// The groups of columns that several tables share. A table shows one to people as in
// row["frees"].Show("Frees").

// model, subgraph, node, name, phase and label.
void AddOwner(Row& row, const Owner& owner);
// For people: the label, with the model and subgraph where those are needed.
Cell& AddDisplayName(Row& row, const Report& report, const Owner& owner);
// allocations, frees, allocated_bytes, live_bytes and peak_bytes.
void AddFigures(Row& row, const Figures& figures, bool is_known = true);
// invokes, steady_invokes, interpreters_created, interpreters_ended and interpreters_alive.
void AddCycles(Row& row, const Report& report, const Cycles& cycles);

}  // namespace tfmon::report
