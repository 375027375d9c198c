// The writer's quick test for growth. It is only a reason to sample an account more densely and to
// follow its sites: the reader decides what is a leak.
#pragma once

#include "buffer/format/history.h"

namespace tfmon {

// How often the floors of any account were seen to have risen, and how many of those rises began
// a growth: the first of an account, or one after a long rest.
struct GrowthCounts {
  uint32_t rises = 0;
  uint32_t growths = 0;
};

// Call it when a reading has opened a new window of the account's history.
bool HaveFloorsRisen(History& history, AccountKind kind, bool is_idle_time);

}  // namespace tfmon
