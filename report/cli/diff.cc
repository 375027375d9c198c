// tfmon diff.
#include <algorithm>
#include <tuple>

#include "report/cli/captures.h"
#include "report/cli/commands.h"
#include "report/cli/comparison.h"
#include "report/cli/terminal.h"
#include "report/names.h"
#include "report/text/owners.h"
#include "report/text/records.h"
#include "report/text/screen.h"

namespace tfmon::cli {
namespace {

using report::Column;
using report::Record;
using report::Report;
using report::Screen;

struct Change {
  std::optional<int64_t> before;
  std::optional<int64_t> after;

  std::optional<int64_t> Amount() const {
    return before && after ? std::optional(*after - *before) : std::nullopt;
  }
  int64_t Size() const { return std::max(Amount().value_or(0), -Amount().value_or(0)); }
};

struct Row {
  std::string key;
  std::string title;
  Change bytes;
  Change allocations;
  std::optional<report::Owner> owner;
  std::string only_in;
};

struct Comparison {
  Report before;
  Report after;
  std::vector<Row> totals;
  std::vector<Row> parts;
  std::vector<Row> owners;
  std::vector<std::string> caveats;
};

void SortByChange(std::vector<Row>& rows, bool by_allocations = false) {
  const auto weight = [&](const Row& row) {
    return std::tuple(by_allocations ? 0 : row.bytes.Size(), row.allocations.Size());
  };
  std::stable_sort(rows.begin(), rows.end(),
                   [&](const Row& a, const Row& b) { return weight(a) > weight(b); });
}

std::vector<Row> CompareTotals(const Report& before, const Report& after) {
  const auto with_heap = [&](const auto& figure) {
    return Change{IfHeapSeen(before, figure(before)), IfHeapSeen(after, figure(after))};
  };
  const auto peak_of = [&](Allocator allocator) {
    return Change{before[allocator].peak_bytes, after[allocator].peak_bytes};
  };
  return {{"peak", "Peak", with_heap([](const Report& run) { return run.total.peak_bytes; })},
          {"heap_peak", "Heap's peak",
           with_heap([](const Report& run) { return run[Allocator::kHeap].peak_bytes; })},
          {"arena_peak", "Arenas' peak", peak_of(Allocator::kArena)},
          {"dynamic_peak", "Dynamic tensors' peak", peak_of(Allocator::kDynamic)},
          {"live", "Live at the end",
           with_heap([](const Report& run) { return run.total.live_bytes; })},
          {"allocated", "Allocated in all",
           with_heap([](const Report& run) { return run.total.allocated_bytes; }),
           with_heap([](const Report& run) { return run.total.allocations; })}};
}

std::vector<Row> CompareParts(const Report& before, const Report& after) {
  if (!before.breakdown || !after.breakdown) return {};
  std::vector<Row> rows;
  for (size_t index = 0; index < after.breakdown->parts.size(); ++index) {
    const report::BreakdownPart& old = before.breakdown->parts.at(index);
    const report::BreakdownPart& now = after.breakdown->parts[index];
    rows.push_back({now.key, now.title, {old.resident_bytes, now.resident_bytes}});
  }
  SortByChange(rows);
  rows.insert(rows.begin(),
              {"rss", "RSS", {before.breakdown->rss_bytes, after.breakdown->rss_bytes}});
  return rows;
}

std::vector<Row> CompareOwners(const Report& before, const Report& after,
                               const report::OpQuery& query) {
  const bool by_allocations = query.sort == report::SortKey::kAllocations;
  const report::SortKey measure = by_allocations ? report::SortKey::kPeak : query.sort;
  const Report& with_more_models = before.models.size() > after.models.size() ? before : after;
  std::vector<Row> rows;
  for (const OwnerPair& pair : PairOwners(before, after, query)) {
    const report::Owner& owner = pair.owner();
    Row row{LabelOf(owner, query.grouping),
            PlaceOf(with_more_models, owner, query.grouping),
            {IfHeapSeen(before, ScoreOf(pair.before, measure)),
             IfHeapSeen(after, ScoreOf(pair.after, measure))},
            {IfHeapSeen(before, pair.before.heap.allocations),
             IfHeapSeen(after, pair.after.heap.allocations)},
            owner};
    if (pair.is_in_before != pair.is_in_after) row.only_in = pair.is_in_after ? "after" : "before";
    const bool has_changed = row.bytes.Size() != 0 || row.allocations.Size() != 0;
    if (has_changed && row.bytes.Size() >= query.min_bytes) rows.push_back(std::move(row));
  }
  SortByChange(rows, by_allocations);
  return rows;
}

std::vector<std::string> CaveatsOf(const Report& before, const Report& after) {
  std::vector<std::string> caveats;
  for (const Report* run : {&before, &after}) {
    const std::string side = run == &before ? "Before: " : "After: ";
    if (run->ended == report::Ending::kKilled)
      caveats.push_back(side + "the run did not end cleanly.");
    if (run->ended == report::Ending::kRunning) caveats.push_back(side + "the run is still going.");
    for (const report::Note& note : run->notes) caveats.push_back(side + note.text);
  }
  if (before.cycles.invokes != after.cycles.invokes) {
    caveats.emplace_back("The runs differ in their number of invokes, and so do counts and sums.");
  }
  if (!before.sees_malloc || !after.sees_malloc) {
    caveats.emplace_back("Ops cannot be compared, because a heap is unknown.");
  }
  return caveats;
}

std::string Signed(const Change& change, const std::string& amount) {
  return change.Amount().value_or(0) > 0 ? '+' + amount : amount;
}

void WriteRows(Screen& screen, const std::string& heading, const std::vector<Row>& rows,
               size_t limit) {
  constexpr auto kFigure = Column::Kind::kFigure;
  report::TextTable table{{{heading, Column::Kind::kText},
                           {"Before", kFigure, 1},
                           {"After", kFigure, 1},
                           {"Change"},
                           {"%", kFigure, 3, true},
                           {"Allocs", kFigure, 2, true},
                           {"Only", Column::Kind::kText, 4, true}}};
  for (size_t index = 0; index < std::min(limit, rows.size()); ++index) {
    const auto& [key, title, bytes, allocations, owner, only_in] = rows[index];
    table.rows.push_back(
        {title, screen.Bytes(bytes.before), screen.Bytes(bytes.after),
         Signed(bytes, screen.Bytes(bytes.Amount())),
         bytes.Size() == 0 || *bytes.before <= 0
             ? ""
             : Signed(bytes, Screen::Share(*bytes.Amount(), *bytes.before)),
         allocations.Size() == 0 ? "" : Signed(allocations, Screen::Count(allocations.Amount())),
         only_in});
  }
  screen.Table(std::move(table));
  screen.More(limit, rows.size(), "change");
}

// The kinds of finding that only one of the runs has.
void WriteFindings(Screen& screen, const std::string& title, const Report& run,
                   const Report& other) {
  std::string kinds;
  for (const report::Finding& finding : run.findings) {
    const std::string_view kind = NameOf(finding.kind);
    const auto is_alike = [&](const report::Finding& found) { return found.kind == finding.kind; };
    if (std::none_of(other.findings.begin(), other.findings.end(), is_alike) &&
        kinds.find(kind) == std::string::npos) {
      kinds.append(kinds.empty() ? "" : ", ").append(kind);
    }
  }
  if (!kinds.empty()) screen.Heading(title + kinds);
}

std::string AsTable(Comparison comparison, const DiffOptions& options) {
  Screen screen(options.view.style);
  const auto describe = [](const std::string& path, const Report& run) {
    return path + ", " + report::FormatCountOf(static_cast<int64_t>(run.cycles.invokes), "invoke");
  };
  screen.Line("Before: " + describe(options.before, comparison.before));
  screen.Line("After:  " + describe(options.after, comparison.after));
  for (const std::string& caveat : comparison.caveats)
    screen.Paragraph(caveat, 0, report::Tone::kWarning);
  screen.Heading("Totals");
  WriteRows(screen, "Figure", comparison.totals, SIZE_MAX);
  if (!comparison.parts.empty()) {
    std::erase_if(comparison.parts,
                  [](const Row& row) { return row.key != "rss" && row.bytes.Size() == 0; });
    screen.Heading("Resident memory by category");
    WriteRows(screen, "Part", comparison.parts, SIZE_MAX);
  }
  const report::OpQuery& query = options.view.query;
  const bool is_bound =
      query.grouping != report::Grouping::kNone && query.sort == report::SortKey::kPeak;
  if (!comparison.owners.empty()) {
    screen.Heading(std::string("Ops and other owners by change in ")
                       .append(report::kSortKeyNames[static_cast<size_t>(query.sort)])
                       .append(is_bound ? " (sums of their ops' peaks)" : ""));
    WriteRows(screen, "Owner", comparison.owners, options.view.limit.value_or(20));
  } else if (comparison.before.sees_malloc && comparison.after.sees_malloc) {
    screen.Heading("No op changed.");
  }
  WriteFindings(screen, "Found only after: ", comparison.after, comparison.before);
  WriteFindings(screen, "Found only before: ", comparison.before, comparison.after);
  return screen.Take();
}

Record RecordOf(const Row& row, report::Grouping grouping) {
  Record record;
  record.Text("key", row.key);
  AddOwner(record, row.owner.value_or(report::Owner{}), grouping);
  record.Number("before_bytes", row.bytes.before)
      .Number("after_bytes", row.bytes.after)
      .Number("change_bytes", row.bytes.Amount());
  for (const auto& [key, count] : {std::pair{"before_allocations", row.allocations.before},
                                   std::pair{"after_allocations", row.allocations.after}}) {
    if (count) {
      record.Number(key, count);
    } else {
      record.Add(key, report::Field::Type::kAbsent);
    }
  }
  return record.Text("only_in", row.only_in);
}

std::string AsRecords(const Comparison& comparison, const DiffOptions& options) {
  report::JsonDocument json;
  json.AddFields(Record().Texts("caveats", comparison.caveats));
  std::string csv = CsvHeaderOf(RecordOf({}, {}).Text("table", ""));
  for (const auto& [name, table] :
       {std::pair{"totals", &comparison.totals}, std::pair{"parts", &comparison.parts},
        std::pair{"ops", &comparison.owners}}) {
    const std::vector<Row>& rows = *table;
    const bool has_owners = table == &comparison.owners;
    const size_t size =
        std::min(rows.size(), has_owners ? options.view.limit.value_or(SIZE_MAX) : SIZE_MAX);
    const auto record = [&](size_t index) {
      return RecordOf(rows[index],
                      has_owners ? options.view.query.grouping : report::Grouping::kNone);
    };
    if (options.format == Format::kJson) {
      json.Add(name, size, record);
    } else {
      for (size_t index = 0; index < size; ++index) csv += CsvOf(record(index).Text("table", name));
    }
  }
  return options.format == Format::kJson ? json.Finish() : csv;
}

}  // namespace

int PrintDiff(const DiffOptions& options) {
  Comparison comparison{Open(OneCapture(options.before)).report,
                        Open(OneCapture(options.after)).report};
  comparison.totals = CompareTotals(comparison.before, comparison.after);
  comparison.parts = CompareParts(comparison.before, comparison.after);
  comparison.owners = CompareOwners(comparison.before, comparison.after, options.view.query);
  comparison.caveats = CaveatsOf(comparison.before, comparison.after);
  if (options.format == Format::kCsv) {
    for (const std::string& caveat : comparison.caveats) Tell(caveat);
  }
  Print(options.format == Format::kTable ? AsTable(std::move(comparison), options)
                                         : AsRecords(comparison, options));
  return kFine;
}

}  // namespace tfmon::cli
