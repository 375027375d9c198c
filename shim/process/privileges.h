// The calls by which a process gives up the right to reach its capture.
#pragma once

namespace tfmon {

void FindNextPrivilegeFunctions();

}  // namespace tfmon
