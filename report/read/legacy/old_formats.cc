// The released layouts of formats 1 and 2. Nothing here may change.
#include "report/read/legacy/old_formats.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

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

struct OldAccount {
  Counters counters;
  std::array<std::byte, 176> trends;  // For a leak test that is no longer made.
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

// In format 1 a thread has one batch of counts, with frees for four other accounts.
constexpr size_t kOtherAccounts = 4;

struct Batch {
  uint64_t allocated;
  uint64_t freed;
  int32_t high;
  int32_t earlier_high;
  AccountId account;
  uint32_t is_steady;
  std::array<AccountId, kOtherAccounts> other_accounts;
  std::array<uint64_t, kOtherAccounts> other_freed;
};

struct Slot {
  uint32_t open_account;
  int32_t allowance;
  Batch batch;
  UndecidedBlock undecided;
  uint64_t requested_bytes;
  uint32_t thread;
  OwnerId owner;
  uint64_t unused;
};

static_assert(sizeof(Slot) == 128 &&
              sizeof(Batch) == offsetof(Journal, undecided) - offsetof(Journal, entry));

FoundEntry OldEntryOf(std::byte* file, uint32_t version, Table table) {
  const auto* place = std::find(kOldTables.begin(), kOldTables.end(), table);
  OldTableHeader& old = reinterpret_cast<OldHeader*>(file)->tables[place - kOldTables.begin()];
  uint32_t item_bytes = SpecOf(table).required_bytes;
  if (table == Table::kAccounts) item_bytes = sizeof(OldAccount);
  if (version == 1 && table == Table::kThreads) item_bytes = sizeof(Slot);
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

// A thread's slot in today's form, as it was before the change that `journal` shows under way.
ThreadSlot ReadVersion1Slot(const Tables& tables, const Journal& journal, uint64_t index) {
  Slot old = tables[Table::kThreads].Read<Slot>(index);
  if (journal.version % 2 != 0 && journal.slot == index) {
    std::memcpy(&old.batch, reinterpret_cast<const char*>(&journal) + offsetof(Journal, entry),
                sizeof old.batch);
    old.undecided = journal.undecided;
  }
  const Batch& batch = old.batch;
  ThreadSlot slot{.open_entry = kOtherAccounts,
                  .is_steady = batch.is_steady,
                  .undecided = old.undecided,
                  .requested_bytes = old.requested_bytes,
                  .thread = old.thread,
                  .owner = old.owner,
                  .allowance = old.allowance};
  for (size_t other = 0; other < kOtherAccounts; ++other) {
    slot.pending[other] = {.freed = batch.other_freed[other],
                           .account = batch.other_accounts[other]};
  }
  slot.pending[kOtherAccounts] = {batch.allocated, batch.freed, batch.high, batch.earlier_high,
                                  batch.account};
  return slot;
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

struct UpgradedTables {
  std::vector<Process> process;
  std::vector<Breakdown> breakdowns;
  std::vector<ThreadSlot> threads;
  std::vector<Account> accounts;
  std::array<uint64_t, 4> counts{};
};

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
  if (tables.format_version >= 3) return found;
  const auto upgraded = std::make_shared<UpgradedTables>();
  found.upgraded = upgraded;
  Header header = ReadOldHeader(tables);
  if (tables.format_version == 1) {
    for (uint64_t index = 0; index < tables.Available(Table::kThreads); ++index)
      upgraded->threads.push_back(ReadVersion1Slot(tables, header.journal, index));
    if (header.journal.slot < upgraded->threads.size()) header.journal.slot = Journal::kNoSlot;
    PointAtItems(tables[Table::kThreads], upgraded->threads, upgraded->counts[0]);
  }
  upgraded->process = {static_cast<const Process&>(header)};
  for (const auto kept : kKeptBreakdowns) {
    for (const Breakdown& copy : (header.*kept).copies) upgraded->breakdowns.push_back(copy);
  }
  upgraded->accounts = ReadOldAccounts(tables);
  PointAtItems(tables[Table::kProcess], upgraded->process, upgraded->counts[1]);
  PointAtItems(tables[Table::kBreakdowns], upgraded->breakdowns, upgraded->counts[2]);
  PointAtItems(tables[Table::kAccounts], upgraded->accounts, upgraded->counts[3]);
  return found;
}

}  // namespace tfmon::report
