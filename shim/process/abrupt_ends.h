// _exit and the exec family, which end a program without its exit handlers.
#pragma once

namespace tfmon {

void FindNextEndingFunctions();

}  // namespace tfmon
