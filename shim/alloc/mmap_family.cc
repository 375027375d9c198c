#include "shim/alloc/mmap_family.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>

#include "hooks/attach/observer.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/heap/mappings.h"
#include "shim/alloc/allocation_calls.h"
#include "shim/alloc/mimalloc.h"
#include "shim/alloc/next_symbol.h"

namespace tfmon {
namespace {

// An allocator maps its first memory before it is safe to ask the loader for anything, so these
// start as the system calls. Later ones in link order matter: a camera's library answers mmap
// itself.
constinit decltype(&SystemMap) g_map = SystemMap;
constinit decltype(&SystemUnmap) g_unmap = SystemUnmap;
void* (*g_map_with_long_offset)(void*, size_t, int, int, int, long) = nullptr;
constinit decltype(&mremap) g_remap = nullptr;
constinit decltype(&mprotect) g_protect = nullptr;

AddressRange RangeAt(const void* address, size_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  return {begin, begin + bytes};
}

void* CountMapping(void* mapped, const MapArguments& arguments, Call call) {
  const size_t bytes = arguments.bytes;
  if (mapped == MAP_FAILED) return mapped;
  ExcludeFromOwnStack(g_thread, RangeAt(mapped, RoundUpToPages(bytes)));
  if (IsAttachedCode(call.site) && !g_monitor.program_code.Contains(call.site)) {
    call.origin = Origin::kRuntimeBuffer;
  }
  if (g_thread.recorder.Has(kBlocksObserved) && !g_monitor.allocator_code.Contains(call.site))
    BeforeObservedMapping(g_thread);
  OnMapped(mapped, arguments, call);
  NoteMappingForMimalloc(RangeAt(mapped, bytes), call.site);
  return mapped;
}

// What the kernel refuses outright must not be forgotten.
bool IsPageRange(const void* address, size_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  return begin % PageBytes() == 0 && bytes != 0 && begin + RoundUpToPages(bytes) > begin;
}

}  // namespace

void FindNextMappingFunctions() {
  FindNext(g_map, "mmap64");
  FindNext(g_map_with_long_offset, "mmap");
  FindNext(g_unmap, "munmap");
  FindNext(g_remap, "mremap");
  FindNext(g_protect, "mprotect");
}

// With 64-bit file offsets the headers rename mmap, so the symbols are named here.
TFMON_EXPORT void* MapWithLongOffset(void*, size_t, int, int, int, long) __asm__("mmap");
TFMON_EXPORT void* MapWith64BitOffset(void*, size_t, int, int, int, int64_t) __asm__("mmap64");

void* MapWithLongOffset(void* address, size_t bytes, int protection, int flags, int file,
                        long offset) {
  // As in glibc, a 32-bit offset counts as unsigned.
  const auto wide = static_cast<int64_t>(static_cast<unsigned long>(offset));
  const auto next = Load(g_map_with_long_offset);
  void* mapped = next != nullptr ? next(address, bytes, protection, flags, file, offset)
                                 : SystemMap(address, bytes, protection, flags, file, wide);
  return CountMapping(mapped, {bytes, protection, flags, file, wide}, TFMON_CALL());
}

void* MapWith64BitOffset(void* address, size_t bytes, int protection, int flags, int file,
                         int64_t offset) {
  void* mapped = Load(g_map)(address, bytes, protection, flags, file, offset);
  return CountMapping(mapped, {bytes, protection, flags, file, offset}, TFMON_CALL());
}

}  // namespace tfmon

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names.
extern "C" {

TFMON_EXPORT int munmap(void* address, size_t bytes) noexcept {
  if (tfmon::IsPageRange(address, bytes)) {
    tfmon::ExcludeFromOwnStack(tfmon::g_thread,
                               tfmon::RangeAt(address, tfmon::RoundUpToPages(bytes)));
    tfmon::OnUnmapping(address, bytes);
    tfmon::NoteUnmappingForMimalloc(tfmon::RangeAt(address, bytes));
  }
  return tfmon::Load(tfmon::g_unmap)(address, bytes);
}

TFMON_EXPORT int mprotect(void* address, size_t bytes, int protection) noexcept {
  using namespace tfmon;
  if ((protection & PROT_READ) == 0)
    ExcludeFromOwnStack(g_thread, RangeAt(address, RoundUpToPages(bytes)));

  const auto next = Load(g_protect);
  return next != nullptr ? next(address, bytes, protection)
                         : static_cast<int>(syscall(SYS_mprotect, address, bytes, protection));
}

TFMON_EXPORT void* mremap(void* address, size_t bytes, size_t new_bytes, int flags, ...) noexcept {
  constexpr int kKeepsOldMapping = 4;  // MREMAP_DONTUNMAP
  void* new_address = nullptr;
  if ((flags & (MREMAP_FIXED | kKeepsOldMapping)) != 0) {
    va_list arguments;
    va_start(arguments, flags);
    new_address = va_arg(arguments, void*);
    va_end(arguments);
  }
  const tfmon::Mapping before =
      tfmon::IsPageRange(address, bytes) ? tfmon::OnUnmapping(address, bytes) : tfmon::Mapping{};
  const auto next = tfmon::Load(tfmon::g_remap);
  void* moved = next != nullptr ? next(address, bytes, new_bytes, flags, new_address)
                                : tfmon::SystemRemap(address, bytes, new_bytes, flags, new_address);
  if (moved == MAP_FAILED || (flags & kKeepsOldMapping) != 0)
    tfmon::OnRemapped(address, bytes, before);
  if (moved != MAP_FAILED) tfmon::OnRemapped(moved, new_bytes, before);
  return moved;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
