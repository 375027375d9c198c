// Converts the threads' slots of formats 1 to 3, in which only one entry at a time could grow.
#pragma once

#include <vector>

#include "buffer/format/tables.h"

namespace tfmon::report {

constexpr uint32_t OldSlotBytes(uint32_t format_version) {
  return format_version == 1 ? 128 : 2112;
}

struct ConvertedSlots {
  std::vector<ThreadSlot> threads;
  std::vector<PendingCounts> pending;
  bool is_damaged = false;
};

// The slots are as they were before the change that `journal` shows under way, which then no longer
// names one. The accounts say which allocator each entry is of.
ConvertedSlots ConvertOldSlots(const Tables& tables, Journal& journal,
                               const std::vector<Account>& accounts);

}  // namespace tfmon::report
