// The writer's quick test for growth. It is only a reason to sample an account more densely and to
// follow its sites: the reader decides what is a leak.
#pragma once

#include "buffer/format/history.h"

namespace tfmon {

// Call it when a reading has opened a new window of the account's history.
bool HaveFloorsRisen(History& history, AccountKind kind, bool is_idle_time);

}  // namespace tfmon
