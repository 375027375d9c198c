// libstdc++'s operator new calls malloc, and needs no help. jemalloc's, tcmalloc's and mimalloc's
// do not, so the library exports its own for their sake, and withdraws it for everyone else.
#pragma once
#include "hooks/elf/loaded_object.h"

namespace tfmon {

// The thread must be inside tfmon.
void SettleOperatorNew(LoadedObjects objects);

void EnsureOperatorsFound();

}  // namespace tfmon
