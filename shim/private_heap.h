// Where the library's own malloc and operator new go: the linker's --wrap sends them here, those of
// its private C++ runtime too. The blocks are neither counted nor mixed with the host's.
#pragma once

#include "shim/mimalloc.h"

namespace tfmon {

// Until then, and if there is none, the next malloc in link order serves, uncounted.
void PutPrivateHeapOn(const Mimalloc& mimalloc);
// Gives the calling thread's free pages back to the system.
void TrimPrivateHeap();

// Meanwhile the thread's operator new throws if there is no memory. Otherwise it draws on a
// reserve, since most of the library cannot handle an exception.
class AllowBadAlloc {
 public:
  AllowBadAlloc();
  ~AllowBadAlloc();
  AllowBadAlloc(const AllowBadAlloc&) = delete;
  AllowBadAlloc& operator=(const AllowBadAlloc&) = delete;
};

}  // namespace tfmon
