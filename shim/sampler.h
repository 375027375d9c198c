// Chooses the moments at which to pay for a look at the whole process. The thread must be busy.
#pragma once

#include "buffer/breakdown.h"
#include "buffer/sync.h"

namespace tfmon {

void OnMoment(Moment moment);

Mutex& SamplerMutex();

}  // namespace tfmon
