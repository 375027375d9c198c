#include "hooks/attach/symbol_binding.h"

#include <algorithm>
#include <array>

#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

constexpr std::array<std::string_view, 13> kAllocationFunctions = {"malloc",
                                                                   "free",
                                                                   "calloc",
                                                                   "realloc",
                                                                   "reallocarray",
                                                                   "posix_memalign",
                                                                   "aligned_alloc",
                                                                   "memalign",
                                                                   "valloc",
                                                                   "pvalloc",
                                                                   "free_sized",
                                                                   "free_aligned_sized",
                                                                   "malloc_usable_size"};

bool Covers(const LoadedObject& object, AddressRange code) {
  return code.Contains(object.extent().begin);
}

// An import that is not bound yet goes to the first of an object's dependencies that defines it.
bool OnlyGlibcCanServe(LoadedObjects objects, std::string_view name) {
  return std::none_of(objects.begin(), objects.end(), [&](const LoadedObject& object) {
    return !object.IsProgram() && !Covers(object, g_monitor.own_code) &&
           !Covers(object, g_monitor.libc_code) && !Covers(object, g_monitor.loader_code) &&
           !Covers(object, g_monitor.allocator_code) && object.FindSymbol(name) != nullptr;
  });
}

}  // namespace

// GCC's start files give a shared object a pointer to __cxa_finalize, which the
// loader binds at once. tfmon exports that function for no other reason than to see where it was
// bound.
Binding BindingOf(const LoadedObject& object) {
  if (object.IsProgram()) return Binding::kGlobal;
  const void* finalize = object.PointerTo("__cxa_finalize");
  if (finalize == nullptr) return Binding::kUnknown;
  if (g_monitor.libc_code.Contains(finalize)) return Binding::kDeep;
  return finalize == g_monitor.first_finalize ? Binding::kGlobal : Binding::kForeign;
}

bool IsMallocWrapped(LoadedObjects objects) {
  for (const LoadedObject& object : objects) {
    if (Covers(object, g_monitor.own_code)) break;
    for (const std::string_view name : kAllocationFunctions) {
      // Programs bring a reallocarray for systems that lack one, and it only calls realloc.
      if (name == "reallocarray" || object.FindSymbol(name) == nullptr) continue;
      Debug({NameOf(object), ": defines ", name, " ahead of tfmon"});
      return true;
    }
  }
  return false;
}

bool IsNewReplaced(LoadedObjects objects) {
  for (const LoadedObject& object : objects) {
    if (Covers(object, g_monitor.own_code) ||
        object.FindSymbol(sizeof(size_t) == 8 ? "_Znwm" : "_Znwj") == nullptr) {
      continue;
    }
    return !Covers(object, g_monitor.allocator_code) &&
           !object.FileName().starts_with("libstdc++.so") &&
           !object.FileName().starts_with("libc++");
  }
  return false;
}

void* FirstDefinitionOf(std::string_view name, LoadedObjects objects) {
  for (const LoadedObject& object : objects) {
    if (void* address = object.AddressOf(name)) return address;
  }
  return nullptr;
}

void CountDeepBoundCalls(const LoadedObject& object, LoadedObjects objects) {
  if (Covers(object, g_monitor.own_code) || Covers(object, g_monitor.libc_code)) return;
  const Binding binding = BindingOf(object);
  if (binding == Binding::kGlobal) return;
  const LoadedObject* own = ObjectAt(objects, reinterpret_cast<void*>(g_monitor.own_code.begin));
  if (own == nullptr) return;
  // tfmon then passes the calls on to the function that they would have reached.
  const bool may_count = g_monitor.is_next_glibc && binding != Binding::kForeign;
  const bool may_bind = binding == Binding::kDeep || !g_monitor.is_malloc_wrapped;
  object.ForEachImport([&](std::string_view name, void** slot) {
    if (std::count(kAllocationFunctions.begin(), kAllocationFunctions.end(), name) == 0) return;
    const void* target = Load(*slot);
    const bool is_unbound = object.extent().Contains(target);
    const bool is_glibcs = is_unbound ? may_bind && OnlyGlibcCanServe(objects, name)
                                      : g_monitor.libc_code.Contains(target);
    if (may_count && is_glibcs && object.Patch(slot, own->AddressOf(name))) return;
    if (binding == Binding::kUnknown && !g_monitor.libc_code.Contains(target)) return;
    if (target == nullptr || g_monitor.own_code.Contains(target)) return;
    Debug({NameOf(object), ": its calls of ", name, " do not reach tfmon"});
    g_recorder.storage.Note(Limitation::kDeepBinding);
  });
}

}  // namespace tfmon
