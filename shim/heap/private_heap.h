// Where the library's own malloc and operator new go: the linker's --wrap sends them here, those of
// its private C++ runtime too. The blocks are neither counted nor mixed with the host's.
#pragma once

#include <vector>

#include "shim/heap/page_heap.h"

namespace tfmon {

[[gnu::visibility("hidden")]] extern constinit PageHeap g_private_heap;

std::vector<AddressRange> PrivateHeapMappings();

// While one of these exists, the thread's operator new throws if there is no memory. At other times
// it draws on a reserve, since most of the library cannot handle an exception.
class AllowBadAlloc {
 public:
  AllowBadAlloc();
  ~AllowBadAlloc();
  AllowBadAlloc(const AllowBadAlloc&) = delete;
  AllowBadAlloc& operator=(const AllowBadAlloc&) = delete;
};

// The wrapped calls come here. `may_fail` says that the caller can cope with null.
void* AllocatePrivately(size_t bytes, bool may_fail);

}  // namespace tfmon
