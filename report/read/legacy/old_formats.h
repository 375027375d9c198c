// Lets the command read captures of older formats. The library links none of this.
//
// The tables of an older capture are converted in memory, so the rest of the reader knows only
// today's. Formats 1 and 2 have a fixed header and nine fixed tables in place of a directory. Their
// items are the first bytes of today's, except the accounts and the threads. Format 3 differs from
// today's only in its threads.
#pragma once

#include <span>

#include "report/read/find_tables.h"

namespace tfmon::report {

// Like FindTables, for any released format. The items are as they are stored.
FoundTables FindStoredTables(std::span<const std::byte> bytes);

// Replaces each table whose items differ from today's by a converted copy.
FoundTables Upgraded(FoundTables found);

}  // namespace tfmon::report
