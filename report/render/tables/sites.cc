// The tables of sites, and of the call stacks that were asked for.
#include "report/render/tables/sites.h"

#include <algorithm>
#include <map>

#include "buffer/format/python_frame.h"
#include "report/model/names.h"
#include "report/strings/escape.h"
#include "report/strings/units.h"

namespace tfmon::report::tables {
namespace {

void AddWithSource(std::vector<std::string>& lines, const NamedFrame& frame) {
  lines.push_back(frame.text);
  if (!frame.source.empty()) lines.push_back("  " + frame.source);
}

std::vector<std::string> LinesOfNativeStack(const View& view, std::span<const uint64_t> stack,
                                            size_t most) {
  const SiteName name = NameSite(view.report, stack, view.options.resolve_frame);
  std::vector<std::string> lines;
  for (size_t index = 0; index < name.frames.size(); ++index) {
    if (index == name.users) {
      if (index > most) lines.emplace_back("...");
      AddWithSource(lines, name.frames[index]);
    } else if (index < most) {
      lines.push_back(name.frames[index].text);
    }
  }
  return lines;
}

}  // namespace

std::string BytesText(const Site& site, int64_t bytes, const Style& style) {
  return (site.is_estimate && bytes != 0 ? "~" : "") + style.Bytes(bytes);
}

std::string RemarkOn(const Report& report, const Site& site) {
  if (const std::optional<double> share = UntouchedShareOf(report, site))
    return std::to_string(Rounded(100 * *share)) + "% untouched";
  return site.IsMapped() ? "mapped" : "";
}

std::vector<std::string> LinesOfStack(const View& view, std::span<const uint64_t> stack,
                                      size_t most) {
  const Report& report = view.report;
  const FrameResolver& resolve = view.options.resolve_frame;
  const size_t limit = view.options.limit.value_or(0);
  const auto users = FindUsersFrame(report.python_functions, stack);
  if (users == stack.end()) return LinesOfNativeStack(view, stack, std::max(limit, most));
  const auto frame_at = [&](auto entry) { return NameEntry(report, *entry, resolve)[0]; };
  std::vector<std::string> lines;
  if (limit > most) {
    lines = SiteName{FramesPastAllocators(report, stack, resolve)}.FrameTexts();
    lines.resize(std::min(lines.size(), limit));
    const NamedFrame line = frame_at(users);
    if (!line.source.empty()) lines.insert(lines.begin(), "  " + line.source);
    lines.insert(lines.begin(), line.text + ", in:");
    return lines;
  }
  AddWithSource(lines, frame_at(users));
  if (const auto caller = std::find_if(users + 1, stack.end(), PythonFrame::IsOne);
      caller != stack.end()) {
    lines.push_back("called from " + frame_at(caller).text);
  }
  if (users == stack.begin()) return lines;
  const NamedFrame innermost = FramesPastAllocators(report, stack, resolve)[0];
  if (PythonFrame::IsOne(users[-1]) && frame_at(users - 1).text != innermost.text)
    lines.push_back("through " + frame_at(users - 1).text);
  if (innermost.text == lines[0]) return lines;
  const std::string library = LibraryOf(report, stack);
  lines.push_back(
      "allocated in " + innermost.text +
      (library.empty() || innermost.text.starts_with(library) ? "" : ", in " + library));
  return lines;
}

void AddLine(Row& row, const SiteName& name) {
  row.Text("line", name.frames.empty() ? "" : name.frames[name.users].text)
      .AbsentIf(name.frames.empty());
  row.Text("source", name.Source()).AbsentIf(name.Source().empty());
  row.Text("library", name.library).AbsentIf(name.library.empty());
}

void WriteCommand(const std::string& command, Screen& screen, size_t indent) {
  if (command.empty()) return;
  screen.Paragraph("This finds the line of Python's small objects:", indent);
  screen.Verbatim(std::string(indent + 2, ' ') + ForTerminal(command) + '\n');
}

DataTable SiteTable(const View& view, std::vector<const Site*> sites) {
  return TableOf(std::move(sites), [view](const Site* listed, Row& row) {
    static const Site kNoSite;
    const Site& site = listed != nullptr ? *listed : kNoSite;
    const Report& report = view.report;
    const Style& style = view.options.style;
    const SiteName name = NameSite(report, site, view.options.resolve_frame);
    const Owner& owner = report.owners[site.owner];
    AddOwner(row, owner);
    row.Text("", name.Text()).Show("Site");
    row.List("frames", name.FrameTexts());
    AddLine(row, name);
    row["source"].Show("Source", 4).Position(2);
    const int64_t at_peak = site.figures.bytes_at_peak;
    row.Bytes("bytes_at_peak", at_peak)
        .Show("At peak")
        .Alias("at-peak")
        .ShownAs(BytesText(site, at_peak, style));
    row.Bytes("", at_peak).Alias("peak");
    const int64_t live = site.figures.live_bytes;
    row.Bytes("live_bytes", live)
        .Show("Live", 1)
        .Alias("live")
        .ShownAs(BytesText(site, live, style));
    row.Amount("bytes_per_invoke", site.bytes_per_invoke)
        .Show("Per invoke")
        .ShownAs(site.bytes_per_invoke > 0 ? '+' + style.Amount(site.bytes_per_invoke) : "");
    row.Bytes("grown_bytes", Rounded(site.grown_bytes))
        .Show("Grown", 2)
        .BlankIf(site.grown_bytes == 0 || site.bytes_per_invoke > 0);
    row.Flag("is_estimate", site.is_estimate);
    row.Flag("is_mapped", site.IsMapped());
    const std::optional<double> untouched = UntouchedShareOf(report, site);
    row.Bytes("untouched_bytes", Rounded(untouched.value_or(0) * static_cast<double>(at_peak)))
        .AbsentIf(!untouched);
    row.Text("", RemarkOn(report, site)).Show("Pages");
    AddDisplayName(row, report, owner).Show("Owner", 3).BlankIf(site.owner == kApplicationOwner);
  });
}

}  // namespace tfmon::report::tables

// The lines that hold memory, as sampled.
namespace tfmon::report::tables::sites {
namespace {

DataTable Make(const View& view) {
  std::vector<const Site*> listed = ListedSites(view.report);
  const size_t all = listed.size();
  if (view.IsWholeLog() && !view.options.limit) {
    std::erase_if(listed, [least = view.report.total.peak_bytes / 50](const Site* site) {
      return site->grown_bytes == 0 &&
             std::max(site->figures.bytes_at_peak, site->figures.live_bytes) < least;
    });
  }
  DataTable table = SiteTable(view, std::move(listed));
  table.title = "Sites (~ is an estimate from samples)";
  table.noun = "site";
  table.rows_in_log = view.IsWholeLog() ? 8 : 20;
  table.rows_left_out = all - table.items.size();
  return table;
}

void WriteLog(const View& view, const DataTable& table, Screen& screen) {
  WriteTable(view, table, screen);
  if (std::ranges::any_of(ListedSites(view.report), &Site::IsPythonsPools) &&
      (!view.IsWholeLog() || std::ranges::all_of(view.report.findings, [](const Finding& finding) {
        return finding.command.empty();
      })))
    WriteCommand(CommandForSmallObjects(view.report), screen, 2);
}

}  // namespace

extern const TableDefinition kTable{
    .name = "sites", .make = Make, .queried = Queried::kWhenNamed, .write_log = WriteLog};

}  // namespace tfmon::report::tables::sites

// Call stacks, under the owner that was running.
namespace tfmon::report::tables::call_sites {
namespace {

DataTable Make(const View& view) {
  const Report& report = view.report;
  DataTable table = TableOf(
      report.call_sites, [&report, &options = view.options](const CallSite& site, Row& row) {
        AddOwner(row, report.owners[site.owner]);
        AddFigures(row, site.figures);
        row.Bytes("bytes_at_peak", site.figures.bytes_at_peak).Alias("at-peak");
        row.List("frames", FramesOf(report, site.frames, options.resolve_frame));
      });
  if (view.medium == Medium::kLog) {
    std::erase_if(table.items,
                  [&](size_t item) { return report.call_sites[item].figures.peak_bytes <= 0; });
  }
  return table;
}

void WriteSite(const View& view, const Row& site, std::span<const uint64_t> stack, Screen& screen) {
  const auto text_of = [&](std::string_view key) { return site[key].ForPeople(screen.style()); };
  screen.Paragraph("peak " + text_of("peak_bytes") + ", live " + text_of("live_bytes") + ", " +
                       FormatCountOf(site["allocations"].number, "allocation") + " of " +
                       text_of("allocated_bytes") + " in all",
                   4);
  for (const std::string& line : LinesOfStack(view, stack, 6)) screen.Line(line, 6, Tone::kFaint);
}

void WriteLog(const View& view, const DataTable& table, Screen& screen) {
  const Report& report = view.report;
  if (!report.stack_min_bytes) return;
  screen.Heading("Call sites of blocks from " + screen.Bytes(report.stack_min_bytes) +
                 (report.call_sites.empty() ? ": none"
                  : table.items.empty()     ? ": no match"
                                            : ""));
  std::vector<size_t> owners;  // In the order of their first site.
  std::map<size_t, std::vector<size_t>> sites;
  for (const size_t item : table.items) {
    const size_t owner = report.call_sites[item].owner;
    if (sites[owner].empty()) owners.push_back(owner);
    sites[owner].push_back(item);
  }
  size_t shown = 0;
  for (const size_t owner : std::span(owners).first(view.RowsShown(owners.size(), 6))) {
    screen.Line(DisplayName(report, report.owners[owner]), 2);
    for (const size_t item :
         std::span(sites[owner]).first(view.RowsShown(sites[owner].size(), 2))) {
      WriteSite(view, table.row(item), report.call_sites[item].frames, screen);
      ++shown;
    }
  }
  screen.More(shown, table.items.size(), "call site");
}

}  // namespace

extern const TableDefinition kTable{
    .name = "call-sites", .make = Make, .write_log = WriteLog, .is_page_table = false};

}  // namespace tfmon::report::tables::call_sites
