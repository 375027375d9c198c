#include "shim/alloc/operator_new.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "shim/alloc/allocation_calls.h"
#include "shim/heap/mangling.h"

// A name, the symbol, and whether it takes an alignment.
#define TFMON_EACH_NEW(X)                                                  \
  X(New, "_Znw" TFMON_SIZE, false)                                         \
  X(NewArray, "_Zna" TFMON_SIZE, false)                                    \
  X(NewOrNull, "_Znw" TFMON_SIZE TFMON_NOTHROW, false)                     \
  X(NewArrayOrNull, "_Zna" TFMON_SIZE TFMON_NOTHROW, false)                \
  X(NewAligned, "_Znw" TFMON_SIZE TFMON_ALIGNED, true)                     \
  X(NewAlignedArray, "_Zna" TFMON_SIZE TFMON_ALIGNED, true)                \
  X(NewAlignedOrNull, "_Znw" TFMON_SIZE TFMON_ALIGNED TFMON_NOTHROW, true) \
  X(NewAlignedArrayOrNull, "_Zna" TFMON_SIZE TFMON_ALIGNED TFMON_NOTHROW, true)

#define TFMON_EACH_DELETE(X)                                    \
  X(Delete, "_ZdlPv")                                           \
  X(DeleteArray, "_ZdaPv")                                      \
  X(DeleteSized, "_ZdlPv" TFMON_SIZE)                           \
  X(DeleteSizedArray, "_ZdaPv" TFMON_SIZE)                      \
  X(DeleteNothrow, "_ZdlPv" TFMON_NOTHROW)                      \
  X(DeleteArrayNothrow, "_ZdaPv" TFMON_NOTHROW)                 \
  X(DeleteAligned, "_ZdlPv" TFMON_ALIGNED)                      \
  X(DeleteAlignedArray, "_ZdaPv" TFMON_ALIGNED)                 \
  X(DeleteSizedAligned, "_ZdlPv" TFMON_SIZE TFMON_ALIGNED)      \
  X(DeleteSizedAlignedArray, "_ZdaPv" TFMON_SIZE TFMON_ALIGNED) \
  X(DeleteAlignedNothrow, "_ZdlPv" TFMON_ALIGNED TFMON_NOTHROW) \
  X(DeleteAlignedArrayNothrow, "_ZdaPv" TFMON_ALIGNED TFMON_NOTHROW)

namespace tfmon {
namespace {

#define TFMON_FORM(name, ...) k##name,
enum Form : size_t { TFMON_EACH_NEW(TFMON_FORM) TFMON_EACH_DELETE(TFMON_FORM) kFormCount };

#define TFMON_NEW_SYMBOL(name, symbol, is_aligned) symbol,
#define TFMON_DELETE_SYMBOL(name, symbol) symbol,
constexpr std::array<const char*, kFormCount> kSymbols = {
    TFMON_EACH_NEW(TFMON_NEW_SYMBOL) TFMON_EACH_DELETE(TFMON_DELETE_SYMBOL)};

// Every form's arguments are at most three words, and passing spare ones is harmless.
using Operator = void* (*)(uintptr_t, uintptr_t, uintptr_t);

constinit std::array<Operator, kFormCount> g_next_operators{};
// Set for the forms that are simply passed on. The others are the allocator's own, whose new and
// malloc are interchangeable, or have no definition to pass them to.
constinit std::array<Operator, kFormCount> g_passed_on{};
bool g_has_looked = false;

[[gnu::noinline]] void LookUpOperators() {
  EnsureRecorderOpen();
  const InsideTfmon inside(g_thread);
  for (size_t form = 0; form < kFormCount; ++form) {
    void* next = dlsym(RTLD_NEXT, kSymbols[form]);
    if (next == nullptr) {
      dlerror();
      if (form == kNew) break;
    }
    g_next_operators[form] = reinterpret_cast<Operator>(next);
    if (!g_monitor.allocator_code.Contains(next)) {
      g_passed_on[form] = g_next_operators[form];
    }
  }
  Store(g_has_looked, true, __ATOMIC_RELEASE);
}

[[gnu::always_inline]] inline Operator PassedOn(Form form) {
  if (!Load(g_has_looked, __ATOMIC_ACQUIRE)) [[unlikely]]
    LookUpOperators();
  return g_passed_on[form];
}

void* AllocateForNew(Form form, bool is_aligned, std::array<uintptr_t, 3> arguments,
                     const Call& call) {
  const size_t bytes = arguments[0];
  void* block = nullptr;
  if (is_aligned) {
    AllocateAligned(&block, std::max(arguments[1], sizeof(void*)), bytes, call);
  } else {
    block = Allocate(bytes, call, [&] { return g_real.malloc(bytes); });
  }
  if (block != nullptr) return block;
  // With no C++ library in the process, there is nothing to throw.
  if (g_next_operators[form] == nullptr) return nullptr;
  // It knows the host's new-handler, and how to throw.
  block = g_next_operators[form](arguments[0], arguments[1], arguments[2]);
  if (block == nullptr || !IsRecording() || g_recorder.blocks.Peek(block).account != 0)
    return block;
  return Count(block, bytes, call);
}

}  // namespace

#define TFMON_DEFINE_NEW(name, symbol, is_aligned)                                             \
  TFMON_EXPORT void* name(uintptr_t bytes, uintptr_t second, uintptr_t third) __asm__(symbol); \
  void* name(uintptr_t bytes, uintptr_t second, uintptr_t third) {                             \
    if (const Operator next = PassedOn(k##name)) return next(bytes, second, third);            \
    return AllocateForNew(k##name, is_aligned, {bytes, second, third}, TFMON_CALL());          \
  }
TFMON_EACH_NEW(TFMON_DEFINE_NEW)

#define TFMON_DEFINE_DELETE(name, symbol)                                                      \
  TFMON_EXPORT void* name(uintptr_t block, uintptr_t second, uintptr_t third) __asm__(symbol); \
  void* name(uintptr_t block, uintptr_t second, uintptr_t third) {                             \
    if (const Operator next = PassedOn(k##name)) return next(block, second, third);            \
    FreeBlock(reinterpret_cast<void*>(block));                                                 \
    return nullptr;                                                                            \
  }
TFMON_EACH_DELETE(TFMON_DEFINE_DELETE)

void EnsureOperatorsFound() { PassedOn(kNew); }

void SettleOperatorNew(LoadedObjects objects) {
  // A dlsym that fails formats a message, which faults in five pages of a C program.
  const auto defines_new = [](const LoadedObject& object) {
    return !object.extent().Contains(&g_has_looked) && object.FindSymbol(kSymbols[kNew]) != nullptr;
  };
  if (std::none_of(objects.begin(), objects.end(), defines_new))
    Store(g_has_looked, true, __ATOMIC_RELEASE);
  if (PassedOn(kNew) == nullptr && g_next_operators[kNew] != nullptr) return;
  // The loader passes over a symbol whose value is 0. Modules loaded from now on thus bind to the
  // operators that they would have had without tfmon, which may be their own.
  const LoadedObject& own = *ObjectAt(objects, &g_has_looked);
  std::array<void*, kFormCount> values{};
  std::transform(kSymbols.begin(), kSymbols.end(), values.begin(),
                 [&](const char* name) { return &own.FindSymbol(name)->st_value; });
  own.Patch(values, nullptr);
}

}  // namespace tfmon
