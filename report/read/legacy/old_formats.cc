// The released layouts of formats 1 and 2. Nothing here may change.
#include "report/read/legacy/old_formats.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "report/read/legacy/old_slots.h"
#include "report/read/snapshot.h"

namespace tfmon::report {
namespace {

constexpr uint32_t kOldHeaderBytes = 4784;

struct OldKeptBreakdown {
  uint64_t current;
  std::array<std::array<std::byte, 296>, 2> copies;  // A Breakdown from its `ticks` on.
};

struct OldTableHeader {
  uint64_t first_chunk_items;
  uint64_t count;
  std::array<uint64_t, kMaxChunks> chunk_offsets;
};

constexpr std::array kOldTables = {Table::kThreads,  Table::kBlobs,  Table::kOwners,
                                   Table::kAccounts, Table::kModels, Table::kSubgraphs,
                                   Table::kModules,  Table::kUsage,  Table::kEvents};

struct OldHeader {
  std::array<char, 8> magic;
  uint32_t format_version;
  uint32_t header_bytes;
  uint32_t pid;
  uint32_t forked_from;
  uint32_t has_exited;
  uint32_t is_paused;
  Route route;
  uint32_t limitations;
  uint32_t runtimes_found;
  WhenFull when_full;
  BlobId program;
  BlobId command_line;
  BlobId host_allocator;
  BlobId runtime_path;
  uint64_t started_unix_nanoseconds;
  ClockPoint clock_start;
  std::array<ClockPoint, 2> clock_latest;
  uint64_t clock_turn;
  uint64_t event_min_bytes;
  int64_t stack_min_bytes;
  uint64_t events_dropped;
  int64_t peak_uncertainty_bytes;
  Refusal refusal;
  Cycles cycles;
  Totals totals;
  Journal journal;
  std::array<OldKeptBreakdown, 3> breakdowns;
  std::array<OldTableHeader, kOldTables.size()> tables;
};
static_assert(sizeof(OldHeader) == kOldHeaderBytes);

OldHeader& HeaderOf(const Tables& tables) {
  return *reinterpret_cast<OldHeader*>(tables[Table::kProcess].starts[0]);
}

// An account's trend, of which only the first field is still read.
struct OldTrend {
  uint64_t latest_cycle;  // The invoke or the interpreter in which the account last changed.
  std::array<uint64_t, 10> unused;
};

struct OldAccount {
  Counters counters;
  OldTrend per_invoke;
  OldTrend per_interpreter;
  uint64_t steady_cycles;
  uint64_t last_steady_cycle;
  Shape shape;
  int64_t largest_block;
  OwnerId owner;
  AccountId parent;
  BlobId label;
  ModelId model;
  AccountKind kind;
  uint8_t unused;
};
static_assert(sizeof(OldAccount) == 320);

FoundEntry OldEntryOf(std::byte* file, uint32_t version, Table table) {
  const auto* place = std::find(kOldTables.begin(), kOldTables.end(), table);
  OldTableHeader& old = reinterpret_cast<OldHeader*>(file)->tables[place - kOldTables.begin()];
  uint32_t item_bytes = SpecOf(table).required_bytes;
  if (table == Table::kAccounts) item_bytes = sizeof(OldAccount);
  if (table == Table::kThreads) item_bytes = OldSlotBytes(version);
  return FoundEntry{{.item_bytes = item_bytes,
                     .stride = item_bytes,
                     .first_chunk_items = old.first_chunk_items,
                     .count = old.count,
                     .chunk_offsets = old.chunk_offsets},
                    &old.count};
}

Header ReadOldHeader(const Tables& tables) {
  const OldHeader old = HeaderOf(tables);
  Header header{{.pid = old.pid,
                 .forked_from = old.forked_from,
                 .has_exited = old.has_exited,
                 .is_paused = old.is_paused,
                 .started_unix_nanoseconds = old.started_unix_nanoseconds,
                 .limitations = old.limitations,
                 .route = old.route,
                 .runtimes_found = old.runtimes_found,
                 .when_full = old.when_full,
                 .program = old.program,
                 .command_line = old.command_line,
                 .host_allocator = old.host_allocator,
                 .runtime_path = old.runtime_path,
                 .clock_start = old.clock_start,
                 .clock_latest = old.clock_latest,
                 .clock_turn = old.clock_turn,
                 .event_min_bytes = old.event_min_bytes,
                 .stack_min_bytes = old.stack_min_bytes,
                 .events_dropped = old.events_dropped,
                 .peak_uncertainty_bytes = old.peak_uncertainty_bytes,
                 .refusal = old.refusal,
                 .cycles = old.cycles,
                 .totals = old.totals,
                 .journal = old.journal}};
  for (size_t index = 0; index < old.breakdowns.size(); ++index) {
    const auto& stored = old.breakdowns[index].copies[old.breakdowns[index].current & 1];
    auto* copy = reinterpret_cast<std::byte*>((header.*kKeptBreakdowns[index]).copies.data());
    std::memcpy(copy + offsetof(Breakdown, ticks), stored.data(), stored.size());
  }
  return header;
}

std::vector<Account> ReadOldAccounts(const Tables& tables) {
  std::vector<Account> accounts;
  const uint64_t count = tables.Available(Table::kAccounts);
  for (uint64_t index = 0; index < count; ++index) {
    const auto old = tables[Table::kAccounts].Read<OldAccount>(index);
    accounts.push_back({.counters = old.counters,
                        .steady_cycles = old.steady_cycles,
                        .last_steady_cycle = old.last_steady_cycle,
                        .shape = old.shape,
                        .largest_block = old.largest_block,
                        .owner = old.owner,
                        .parent = old.parent,
                        .label = old.label,
                        .model = old.model,
                        .kind = old.kind});
  }
  return accounts;
}

// Formats 1 and 2 have no marks or checksums. A lost page of models shows only in that some account
// has seen more cycles than its model has.
bool HasLostCycles(const Tables& tables, const Header& header) {
  for (uint64_t index = 0; index < tables.Available(Table::kAccounts); ++index) {
    const auto account = tables[Table::kAccounts].Read<OldAccount>(index);
    const Cycles cycles = account.model < tables.Available(Table::kModels)
                              ? tables[Table::kModels].Read<Model>(account.model).cycles
                              : header.cycles;
    if (account.per_invoke.latest_cycle > cycles.invokes ||
        account.per_interpreter.latest_cycle > cycles.interpreters_ended)
      return true;
  }
  return false;
}

struct UpgradedTables {
  std::vector<Process> process;
  std::vector<Breakdown> breakdowns;
  ConvertedSlots slots;
  std::vector<Account> accounts;
  std::array<uint64_t, 5> counts{};
};

std::vector<Account> ReadThirdAccounts(const Tables& tables) {
  std::vector<Account> accounts(tables.Available(Table::kAccounts));
  for (size_t id = 0; id < accounts.size(); ++id)
    accounts[id] = tables[Table::kAccounts].Read<Account>(id);
  return accounts;
}

}  // namespace

FoundTables FindStoredTables(std::span<const std::byte> bytes) {
  const Preamble preamble = ReadPreamble(bytes);
  if (preamble.format_version >= 3) return FindTables(bytes);
  if (bytes.size() < kOldHeaderBytes) throw CaptureError(CaptureError::kTruncated);
  if (preamble.preamble_bytes != kOldHeaderBytes) throw CaptureError(CaptureError::kDamaged);
  auto* file = const_cast<std::byte*>(bytes.data());
  std::map<Table, FoundEntry> entries;
  for (const Table table : kOldTables)
    entries[table] = OldEntryOf(file, preamble.format_version, table);
  FoundTables found = FindListedTables(bytes, kOldHeaderBytes, entries);
  found.tables.format_version = preamble.format_version;
  found.tables[Table::kProcess].starts[0] = file;
  return found;
}

FoundTables Upgraded(FoundTables found) {
  Tables& tables = found.tables;
  if (tables.format_version == kFormatVersion || !found.packed.empty()) return found;
  const auto upgraded = std::make_shared<UpgradedTables>();
  found.upgraded = upgraded;
  const bool is_third = tables.format_version == 3;
  Header header = is_third ? ReadHeader(tables) : ReadOldHeader(tables);
  upgraded->accounts = is_third ? ReadThirdAccounts(tables) : ReadOldAccounts(tables);
  upgraded->slots = ConvertOldSlots(tables, header.journal, upgraded->accounts);
  // The converted copies have no marks.
  found.is_damaged =
      found.is_damaged || upgraded->slots.is_damaged || !HasItsMarks(tables, Table::kThreads) ||
      !HasItsMarks(tables, Table::kAccounts) || (!is_third && HasLostCycles(tables, header));
  upgraded->process = {static_cast<const Process&>(header)};
  for (const auto kept : kKeptBreakdowns) {
    for (const Breakdown& copy : (header.*kept).copies) upgraded->breakdowns.push_back(copy);
  }
  PointAtItems(tables[Table::kThreads], upgraded->slots.threads, upgraded->counts[0]);
  PointAtItems(tables[Table::kPending], upgraded->slots.pending, upgraded->counts[4]);
  PointAtItems(tables[Table::kProcess], upgraded->process, upgraded->counts[1]);
  PointAtItems(tables[Table::kBreakdowns], upgraded->breakdowns, upgraded->counts[2]);
  PointAtItems(tables[Table::kAccounts], upgraded->accounts, upgraded->counts[3]);
  return found;
}

}  // namespace tfmon::report
