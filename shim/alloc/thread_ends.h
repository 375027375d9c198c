// Learns when each of the host's threads ends. tfmon has no thread of its own.
#pragma once

namespace tfmon {

void WatchThreadEnds();

}  // namespace tfmon
