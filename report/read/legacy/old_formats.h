// Reads formats 1 and 2, which have a fixed header and nine fixed tables in place of a directory.
// Their items are the first bytes of today's, except the accounts and format 1's threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "buffer/format/tables.h"
#include "report/model/trend.h"

namespace tfmon::report {

inline constexpr uint32_t kOldHeaderBytes = 4784;

// A table's description, and the word in the file that counts its items.
struct FoundEntry {
  TableEntry entry;
  uint64_t* count;
};

std::optional<FoundEntry> FindOldEntry(std::byte* file, uint32_t version, Table table);
// `file` has at least kOldHeaderBytes. Only who the process was, and whether it exited.
std::unique_ptr<Process> ReadOldProcess(const std::byte* file);
// For these, the first chunk of Table::kProcess must be the start of the file.
Header ReadOldHeader(const Tables& tables);
const uint64_t& OldJournalVersion(const Tables& tables);

// A thread's slot in today's form, as it was before the change that `journal` shows under way.
ThreadSlot ReadVersion1Slot(const Tables& tables, const Journal& journal, uint64_t index);

struct OldAccounts {
  std::vector<Account> accounts;
  std::vector<Trends> trends;
};
OldAccounts ReadOldAccounts(const Tables& tables);

void SetOldProcessPaused(const Tables& tables, bool is_paused);

}  // namespace tfmon::report
