// A range of addresses whose part of the RSS is known.
#pragma once

#include "buffer/format/breakdown.h"
#include "buffer/os/pages.h"

namespace tfmon {

struct Claim {
  AddressRange range;
  Part part;
  Detail detail = Detail::kNone;
};

}  // namespace tfmon
