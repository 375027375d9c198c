// Names the large things for which a remedy exists that this program cannot have, and says why. A
// short list of remedies would otherwise read as if nothing could be saved.
#pragma once

#include <string_view>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

struct WithheldRemedy {
  std::string_view key;
  Detail detail = Detail::kNone;  // What it would shrink.
  int64_t bytes = 0;              // Resident in that.
  std::string_view reason;        // A clause, with no full stop.
};

// Largest first.
std::vector<WithheldRemedy> WithheldRemediesOf(const Report& report);

}  // namespace tfmon::report
