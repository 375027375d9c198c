// What a report concludes, as the JSON that web/overview.js and web/advice.js draw. The words are
// those of the log and of `tfmon advise`.
#pragma once

#include <string>

#include "report/page/json.h"
#include "report/render/rows/table.h"

namespace tfmon::report {

// What the process did, for the line beside its name.
std::string IntroductionText(const Report& report);
// What must be read before the answers, such as that the capture is damaged.
Json PageWarnings(const Report& report);
Json PageAnswers(const View& view);
Json PageNotes(const Report& report);
Json PageFindings(const View& view);
Json PageRemedies(const Report& report);

}  // namespace tfmon::report
