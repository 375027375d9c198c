// The page, less its data. embed.py makes the definitions from web/.
#pragma once

#include <string_view>

namespace tfmon::report {

// Between the two goes one JSON object, in which no '<' may appear.
extern const std::string_view kPageBeforeData;
extern const std::string_view kPageAfterData;

}  // namespace tfmon::report
