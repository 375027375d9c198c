#include "shim/alloc/mimalloc.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "hooks/heap/thread_state.h"
#include "shim/alloc/owned_addresses.h"
#include "shim/alloc/real_allocator.h"

namespace tfmon {
namespace {

// Larger blocks stay with glibc, which maps them singly, and so does whatever mimalloc refuses:
// glibc then sets errno.
constexpr size_t kLargestBlock = size_t{16} << 20;
constexpr size_t kAlignment = 16;

// mi_is_in_heap_region cannot route a free: in some releases it denies some of mimalloc's own
// blocks. So tfmon follows mimalloc's mappings, and hands out only blocks that lie in them.
struct Mimalloc {
  void* (*malloc)(size_t);
  void* (*zalloc)(size_t);
  void* (*malloc_aligned)(size_t bytes, size_t alignment);
  void (*free)(void*);
  size_t (*usable_size)(const void*);
  bool is_followed;
  // From the thread pointer. The C library's thread-local data is at the same place in every
  // thread.
  ptrdiff_t errno_offset;
  OwnedAddresses addresses;
};
constinit Mimalloc g_mimalloc{};

[[gnu::always_inline]] inline int& Errno() {
  return *reinterpret_cast<int*>(static_cast<char*>(__builtin_thread_pointer()) +
                                 Load(g_mimalloc.errno_offset));
}

// mimalloc leaves errno set by system calls that it can do without.
template <class Function, class... Arguments>
[[gnu::always_inline]] inline auto KeepingErrno(Function function, Arguments... arguments) {
  struct Keeper {
    int value = Errno();
    ~Keeper() { Errno() = value; }
  } const keeper;
  return function(arguments...);
}

size_t Rounded(size_t bytes) {
  return std::max(kAlignment, (bytes + kAlignment - 1) & -kAlignment);
}

// Null if the block could not be told from glibc's later.
[[gnu::always_inline]] inline void* IfKnown(void* block) {
  if (g_mimalloc.addresses.Contains(block)) [[likely]]
    return block;
  KeepingErrno(g_mimalloc.free, block);
  return nullptr;
}

void* MallocOnMimalloc(size_t bytes) {
  if (bytes <= kLargestBlock) [[likely]] {
    if (void* block = IfKnown(KeepingErrno(g_mimalloc.malloc, Rounded(bytes)))) [[likely]]
      return block;
  }
  return g_next.malloc(bytes);
}

void Free(void* block) {
  if (!g_mimalloc.addresses.Contains(block)) [[unlikely]]
    return g_next.free(block);
  KeepingErrno(g_mimalloc.free, block);
}

size_t UsableSize(void* block) {
  return g_mimalloc.addresses.Contains(block) ? g_mimalloc.usable_size(block)
                                              : g_next.malloc_usable_size(block);
}

void* CallocOnMimalloc(size_t count, size_t size) {
  size_t bytes = 0;
  const bool fits = !__builtin_mul_overflow(count, size, &bytes) && bytes <= kLargestBlock;
  void* block = fits ? IfKnown(KeepingErrno(g_mimalloc.zalloc, Rounded(bytes))) : nullptr;
  return block != nullptr ? block : g_next.calloc(count, size);
}

void* ReallocOnMimalloc(void* block, size_t bytes) {
  if (block == nullptr) return MallocOnMimalloc(bytes);
  if (!g_mimalloc.addresses.Contains(block)) return g_next.realloc(block, bytes);
  const size_t usable = g_mimalloc.usable_size(block);
  if (bytes != 0 && bytes <= usable && bytes >= usable / 2) return block;
  return MoveBlock<MallocOnMimalloc, Free>(block, usable, bytes);
}

// Null leaves the request, and any complaint about it, to glibc. mimalloc 2.0 misaligns some
// blocks.
void* TryAligned(size_t alignment, size_t bytes) {
  if (!IsUsualAlignment(alignment) || bytes > kLargestBlock) return nullptr;
  void* block = IfKnown(
      KeepingErrno(g_mimalloc.malloc_aligned, Rounded(bytes), std::max(alignment, kAlignment)));
  if (reinterpret_cast<uintptr_t>(block) % alignment == 0) return block;
  Free(block);
  return nullptr;
}

int PosixMemalignOnMimalloc(void** result, size_t alignment, size_t bytes) {
  void* block = TryAligned(alignment, bytes);
  if (block == nullptr) return g_next.posix_memalign(result, alignment, bytes);
  *result = block;
  return 0;
}

template <auto kFallback>
void* Aligned(size_t alignment, size_t bytes) {
  void* block = TryAligned(alignment, bytes);
  return block != nullptr ? block : (g_next.*kFallback)(alignment, bytes);
}

template <class Function>
bool Find(void* library, Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

// From 2.1 on it reserves 1 GiB at once, all of which mlockall would make resident. Options are
// known by number, so this one is changed only while it has that default.
void LimitReservations(void* library) {
  constexpr int kArenaReserve = 23;
  constexpr long kDefaultKibibytes = sizeof(void*) == 8 ? 1 << 20 : 128 << 10;
  constexpr long kKibibytes = 32 << 10;
  long (*get_option)(int) = nullptr;
  void (*set_option)(int, long) = nullptr;
  if (Find(library, get_option, "mi_option_get") && Find(library, set_option, "mi_option_set") &&
      get_option(kArenaReserve) == kDefaultKibibytes) {
    set_option(kArenaReserve, kKibibytes);
  }
}

bool OpenMimalloc(const char* name) {
  // Its constructor can map memory before its code's address is known.
  g_mimalloc.is_followed = g_thread.is_loading_allocator = true;
  void* library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
  g_thread.is_loading_allocator = false;
  const bool is_whole = library != nullptr && Find(library, g_mimalloc.malloc, "mi_malloc") &&
                        Find(library, g_mimalloc.zalloc, "mi_zalloc") &&
                        Find(library, g_mimalloc.malloc_aligned, "mi_malloc_aligned") &&
                        Find(library, g_mimalloc.free, "mi_free") &&
                        Find(library, g_mimalloc.usable_size, "mi_usable_size");
  if (is_whole) LimitReservations(library);
  // The host must not find tfmon's error.
  dlerror();
  return g_mimalloc.is_followed = is_whole;
}

// dlsym on glibc's own handle, as in ctypes.CDLL("libc.so.6").free, passes over the preload. glibc
// would crash on mimalloc's block, so its symbols are pointed at tfmon's functions.
bool RedirectGlibcsSymbols(LoadedObjects objects) {
  constexpr std::string_view kAlias = "__libc_";
  const LoadedObject* glibc = ObjectAt(objects, reinterpret_cast<void*>(g_next.free));
  const LoadedObject* own = ObjectAt(objects, &g_mimalloc);
  const auto redirect = [&](std::string_view name) {
    LoadedObject::Symbol* symbol = glibc->FindSymbol(name);
    const void* function =
        own->AddressOf(name.substr(name.starts_with(kAlias) ? kAlias.size() : 0));
    const uintptr_t offset = reinterpret_cast<uintptr_t>(function) - glibc->bias();
    return symbol != nullptr && glibc->Patch(&symbol->st_value, reinterpret_cast<void*>(offset));
  };
  constexpr std::array kNames = {"free", "__libc_free", "realloc", "__libc_realloc",
                                 "malloc_usable_size"};
  return glibc != nullptr && own != nullptr && std::all_of(kNames.begin(), kNames.end(), redirect);
}

}  // namespace

bool RunHostOnMimalloc(LoadedObjects objects) {
  if (!OpenMimalloc("libmimalloc.so.2") && !OpenMimalloc("libmimalloc.so.3")) return false;
  if (!RedirectGlibcsSymbols(objects)) return false;
  g_monitor.allocator_code = ExtentAtStart(reinterpret_cast<void*>(g_mimalloc.malloc));
  g_mimalloc.errno_offset =
      reinterpret_cast<char*>(&errno) - static_cast<char*>(__builtin_thread_pointer());
  // Whatever takes a block must be ready before anything gives one.
  Store(g_real.free, Free);
  Store(g_real.malloc_usable_size, UsableSize);
  Store(g_real.realloc, ReallocOnMimalloc, __ATOMIC_SEQ_CST);
  Store(g_real.malloc, MallocOnMimalloc, __ATOMIC_SEQ_CST);
  Store(g_real.calloc, CallocOnMimalloc);
  Store(g_real.posix_memalign, PosixMemalignOnMimalloc);
  Store(g_real.aligned_alloc, Aligned<&AllocatorFunctions::aligned_alloc>);
  Store(g_real.memalign, Aligned<&AllocatorFunctions::memalign>);
  return true;
}

void NoteMappingForMimalloc(AddressRange range, const void* caller) {
  if (!g_mimalloc.is_followed) return;
  if (g_thread.is_loading_allocator || g_monitor.allocator_code.Contains(caller)) {
    g_mimalloc.addresses.Add(range);
  }
}

void NoteUnmappingForMimalloc(AddressRange range) {
  if (g_mimalloc.is_followed) g_mimalloc.addresses.Remove(range);
}

}  // namespace tfmon
