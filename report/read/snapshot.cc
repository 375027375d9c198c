// Copies a capture's changing tables at one instant, and finishes what its writer left pending.
#include "report/read/snapshot.h"

#include <algorithm>
#include <memory>

#include "buffer/ledger/ledger.h"

namespace tfmon::report {
namespace {

constexpr int kCopyAttempts = 200;

uint64_t JournalVersion(const Tables& tables, int order) {
  return Load(reinterpret_cast<const Process*>(tables[Table::kProcess].starts[0])->journal.version,
              order);
}

// In a copy that the writer did not hold still for, pending frees can be in their account as well.
void RaiseToZero(Totals& totals, std::vector<Account>& accounts) {
  const auto raise = [](int64_t& bytes) { bytes = std::max<int64_t>(bytes, 0); };
  raise(totals.all.live_bytes);
  for (Level& level : totals.by_allocator) raise(level.live_bytes);
  for (Account& account : accounts) {
    raise(account.counters.live_bytes);
    account.counters.frees = std::min(account.counters.frees, account.counters.allocations);
  }
}

// Piece by piece: in the library this runs on the host's stack, which may be tiny.
[[gnu::noinline]] void CopyHeaderOf(const Tables& tables, Header& header) {
  static_cast<Process&>(header) = tables[Table::kProcess].Read<Process>(0);
  const uint64_t count =
      std::min<uint64_t>(tables.Available(Table::kBreakdowns), 2 * kKeptBreakdowns.size());
  for (size_t index = 0; index < count; ++index) {
    (header.*kKeptBreakdowns[index / 2]).copies[index % 2] =
        tables[Table::kBreakdowns].Read<Breakdown>(index);
  }
}

}  // namespace

Header ReadHeader(const Tables& tables) {
  Header header{};
  CopyHeaderOf(tables, header);
  return header;
}

Snapshot::Snapshot(const Tables& source, Mutex<LockRank::kLedger>* ledger, Undecided undecided)
    : source_(source), copy_budget_((64 << 20) + 8 * source.Capacity(Table::kBlobs)) {
  if (ledger != nullptr) {
    const Lock lock(*ledger);
    CopyTables();
  } else {
    was_moving = true;
    for (int attempt = 0; attempt < kCopyAttempts && was_moving; ++attempt) {
      const uint64_t version = JournalVersion(source, __ATOMIC_ACQUIRE);
      CopyTables();
      was_moving = JournalVersion(source, __ATOMIC_SEQ_CST) != version;
    }
  }
  // Last, since the others name owners and models that were written before them.
  owners = Items<Table::kOwners>();
  for (const Fact& fact : Items<Table::kFacts>()) facts_[{fact.key, fact.subject}] = fact.value;
  Check();
  SettleAll(undecided);
}

void Snapshot::CopyTables() {
  threads = Items<Table::kThreads>();
  pending = Items<Table::kPending>();
  CopyHeaderOf(source_, header);
  accounts = Items<Table::kAccounts>();
  models = Items<Table::kModels>();
  models.resize(std::min<size_t>(models.size(), kNoModel));
}

std::optional<int64_t> Snapshot::FactOf(FactKey key, uint32_t subject) const {
  const auto found = facts_.find({key, subject});
  return found == facts_.end() ? std::nullopt : found->second.Get();
}

std::string Snapshot::Copy(BlobId blob) {
  const std::string_view bytes = source_.Blob(blob);
  if (bytes.size() > copy_budget_ || (blob != 0 && bytes.empty())) {
    is_damaged = true;
    return {};
  }
  copy_budget_ -= bytes.size();
  return std::string(bytes);
}

void Snapshot::SettleAll(Undecided undecided) {
  // These are large, and in the library this runs on the host's stack.
  const auto tables = std::make_unique<Tables>();
  Tables& copy = *tables;
  copy.header = &header;
  std::array<uint64_t, 4> counts{};
  PointAtItems(copy[Table::kPending], pending, counts[3]);
  PointAtItems(copy[Table::kThreads], threads, counts[0]);
  PointAtItems(copy[Table::kAccounts], accounts, counts[1]);
  PointAtItems(copy[Table::kModels], models, counts[2]);
  RollBack(copy);
  // A publication that was under way ends before any other change, as it would have.
  uint16_t& publishing = header.totals.publishing_slot;
  Require(publishing <= threads.size(), publishing, 0);
  if (publishing != 0) PublishSlot(copy, publishing - 1);
  for (uint32_t slot = 0; slot < threads.size(); ++slot) {
    if (undecided == Undecided::kLeftOut) threads[slot].undecided.account = 0;
    SettleSlot(copy, slot);
  }
  for (Account& account : accounts) Settle(account, header.totals);
  if (was_moving) {
    RaiseToZero(header.totals, accounts);
  } else if (!AccountsAgree(copy)) {
    is_damaged = true;
  }
  if (header.totals.owner_at_peak < owners.size()) return;
  header.totals.owner_at_peak = kApplicationOwner;
  is_damaged = true;
}

}  // namespace tfmon::report
