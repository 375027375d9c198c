// The functions that the linker's --wrap puts in place of malloc and operator new.
#include <algorithm>
#include <cstring>
#include <new>

#include "shim/heap/mangling.h"
#include "shim/heap/private_heap.h"

namespace tfmon {
namespace {

void* Allocate(size_t bytes) { return AllocatePrivately(bytes, false); }
void Free(void* block) { g_private_heap.Free(block); }

void* New(size_t bytes) {
  void* block = Allocate(bytes);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

}  // namespace
}  // namespace tfmon

#define TFMON_WRAPS(symbol) __asm__("__wrap_" symbol)

namespace tfmon::wrapped {

void* Malloc(size_t bytes) TFMON_WRAPS("malloc");
void* Realloc(void* block, size_t bytes) TFMON_WRAPS("realloc");
void FreeBlock(void* block) TFMON_WRAPS("free");
void* NewOne(size_t bytes) TFMON_WRAPS("_Znw" TFMON_SIZE);
void* NewArray(size_t bytes) TFMON_WRAPS("_Zna" TFMON_SIZE);
void* NewOrNull(size_t bytes) TFMON_WRAPS("_Znw" TFMON_SIZE TFMON_NOTHROW);
void* NewArrayOrNull(size_t bytes) TFMON_WRAPS("_Zna" TFMON_SIZE TFMON_NOTHROW);
void* NewAligned(size_t bytes, size_t alignment) TFMON_WRAPS("_Znw" TFMON_SIZE TFMON_ALIGNED);
void DeleteOne(void* block) TFMON_WRAPS("_ZdlPv");
void DeleteSized(void* block) TFMON_WRAPS("_ZdlPv" TFMON_SIZE);
void DeleteArray(void* block) TFMON_WRAPS("_ZdaPv");
void DeleteSizedArray(void* block) TFMON_WRAPS("_ZdaPv" TFMON_SIZE);
void DeleteAligned(void* block) TFMON_WRAPS("_ZdlPv" TFMON_ALIGNED);
void DeleteSizedAligned(void* block) TFMON_WRAPS("_ZdlPv" TFMON_SIZE TFMON_ALIGNED);

void* Malloc(size_t bytes) { return Allocate(bytes); }
void* Realloc(void* block, size_t bytes) {
  void* moved = Allocate(bytes);
  if (moved == nullptr || block == nullptr) return moved;
  std::memcpy(moved, block, std::min(bytes, PageHeap::BytesOf(block)));
  Free(block);
  return moved;
}
void FreeBlock(void* block) { Free(block); }
void* NewOne(size_t bytes) { return New(bytes); }
void* NewArray(size_t bytes) { return New(bytes); }
void* NewOrNull(size_t bytes) { return AllocatePrivately(bytes, true); }
void* NewArrayOrNull(size_t bytes) { return AllocatePrivately(bytes, true); }
// The real block's address is kept in the word before the aligned one.
void* NewAligned(size_t bytes, size_t alignment) {
  void* block = New(bytes + alignment);
  auto* aligned =
      reinterpret_cast<void**>((reinterpret_cast<uintptr_t>(block) + alignment) & -alignment);
  aligned[-1] = block;
  return aligned;
}
void DeleteOne(void* block) { Free(block); }
void DeleteSized(void* block) { Free(block); }
void DeleteArray(void* block) { Free(block); }
void DeleteSizedArray(void* block) { Free(block); }
void DeleteAligned(void* block) {
  if (block != nullptr) Free(static_cast<void**>(block)[-1]);
}
void DeleteSizedAligned(void* block) { DeleteAligned(block); }

}  // namespace tfmon::wrapped
