#include "hooks/attach/runtime_search.h"

#include <utility>

#include "hooks/attach/control_flow.h"
#include "hooks/attach/import_redirects.h"
#include "hooks/attach/kernels.h"
#include "hooks/attach/micro_heap.h"
#include "hooks/attach/runtime_marker.h"
#include "hooks/attach/symbol_binding.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/process/monitor.h"
#include "hooks/stacks/cpython.h"

namespace tfmon {
namespace {

constexpr std::string_view kPrepareHook = "_ZN6tflite17OnTfLiteOpPrepareEPKcii";

// The latest whose text was searched in vain. The table of objects guards it.
constinit uintptr_t g_without_text = 0;

bool HasHooksObject(const LoadedObject& object) { return object.Imports("tfmon_hooks_v1"); }

void NamePlaceOfRuntime(const LoadedObject& object) {
  Header& header = g_recorder.header();
  header.runtime_path =
      object.IsProgram() ? header.program : g_recorder.catalog.InternName(object.name());
}

void NoteRuntime(const LoadedObject& object) {
  Debug({NameOf(object), ": holds a runtime"});
  ++g_recorder.header().runtimes_found;
  if (Load(g_recorder.header().route) == Route::kNone) NamePlaceOfRuntime(object);
}

// With no marks of a runtime, a look-alike could bring the search here again and again.
bool SearchText(const LoadedObject& object) {
  if (g_without_text == object.extent().begin) return false;
  if (HasRuntimesText(object)) return true;
  g_without_text = object.extent().begin;
  return false;
}

bool IsCodeOf(const LoadedObject& object, const void* pointer) {
  const LoadedObject::Segment* segment = object.LoadSegmentAt(RacyLoad(pointer));
  return segment != nullptr && (segment->p_flags & PF_X) != 0;
}

Access AccessTo(const LoadedObject* object, const abi::Context& context) {
  if (object != nullptr && HasHooksObject(*object)) return Access::kHooked;
  if (g_monitor.attach_mode == AttachMode::kAuto && !ChecksIndirectCalls(context))
    return Access::kWrapped;
  return object != nullptr && object->CallsByName(kPrepareHook) ? Access::kHooked : Access::kNone;
}

void NoteAccess(const LoadedObject& object, Access access) {
  Storage& storage = g_recorder.storage;
  NamePlaceOfRuntime(object);
  if (access == Access::kWrapped) {
    if (object.IsProgram()) storage.Note(Limitation::kRuntimeInProgram);
  } else if (HasHooksObject(object)) {
    Debug({NameOf(object), ": is linked with tfmon_hooks.o"});
    storage.Note(Limitation::kHooksLinked);
  } else if (access == Access::kNone && g_monitor.attach_mode == AttachMode::kAuto) {
    Debug({NameOf(object), ": is built with control-flow integrity"});
    storage.Note(Limitation::kControlFlowIntegrity);
  }
}

}  // namespace

void ExamineObject(const LoadedObject& object, LoadedObjects objects) {
  if (g_monitor.own_code.Contains(object.extent().begin)) return;
  g_cpython.LookAt(object, objects);
  if (g_recorder.storage.HasNoted(Limitation::kMallocUnseen)) {
    return Debug({NameOf(object), ": not searched, since tfmon does not see malloc"});
  }
  CountDeepBoundCalls(object, objects);
  if (g_monitor.attach_mode != AttachMode::kAuto) {
    return Debug({NameOf(object), ": not searched, since TFMON_ATTACH is not auto"});
  }
  LookForMicro(object);
  g_without_text = 0;
  // A Subgraph's constructor may then never reach malloc, so its first node must.
  const bool is_needed_now = MayHideBlocks();
  const bool is_runtime = IsNamedLikeRuntime(object) || (is_needed_now && HasRuntimesText(object));
  const bool may_redirect = is_runtime && !HasHooksObject(object);
  // Another object may have had this address, with imports in other places.
  g_import_redirects.SetIsRuntime(object, false);
  g_import_redirects.SetIsRuntime(object, may_redirect);
  is_runtime ? NoteRuntime(object) : Debug({NameOf(object), ": no runtime by its names"});
  if (may_redirect && is_needed_now) g_import_redirects.ApplyTo(objects, false);
}

Runtime MeetRuntime(const abi::Context& context, bool is_proven) {
  const auto* key = reinterpret_cast<const void*>(RacyLoad(&context.resize_tensor));
  Runtime runtime;
  g_monitor.objects.WithReadable(key, [&](LoadedObjects objects, bool is_all) {
    const LoadedObject* object = ObjectAt(objects, key);
    if (object == nullptr) {
      if (is_proven) runtime = {.key = key, .access = AccessTo(nullptr, context)};
      return Debug({"a subgraph's code is in no object that tfmon knows"});
    }
    if (!IsCodeOf(*object, &context.resize_tensor) || !IsCodeOf(*object, &context.report_error) ||
        !IsCodeOf(*object, &context.add_tensors)) {
      return;
    }
    runtime = {.key = key,
               .code = object->extent(),
               .access = AccessTo(object, context),
               .is_split = object->Imports("TfLiteIntArrayCreate"),
               .exports_xnnpack = object->FindSymbol("TfLiteXNNPackDelegateCreate") != nullptr,
               .xnnpack_options_of = object->AddressOf("TfLiteXNNPackDelegateGetOptions")};
    if (!g_import_redirects.IsRuntime(*object)) {
      if (!is_proven && (runtime.access != Access::kWrapped || !SearchText(*object))) return;
      NoteRuntime(*object);
    }
    if (is_proven) NoteAccess(*object, runtime.access);
    if (runtime.access == Access::kWrapped) {
      g_import_redirects.SetIsRuntime(*object, true);
      g_import_redirects.ApplyTo(objects, is_all);
    }
    runtime.is_redirected = ReachesTfmonFirst(*object);
    runtime.is_malloc_known = !runtime.is_split && g_import_redirects.IsMallocRedirected(*object);
  });
  return runtime;
}

void ForgetObject(AddressRange extent) {
  g_import_redirects.Forget(extent);
  g_graphs.ForgetRuntimeIn(extent);
  g_kernels.ForgetKernelsIn(extent);
}

void LookForUnusedRuntime() {
  const Header& header = g_recorder.header();
  if (g_monitor.objects.MayLackObjects()) g_recorder.storage.Note(Limitation::kObjectsUnseen);
  if (g_monitor.attach_mode != AttachMode::kAuto || Load(header.route) != Route::kNone ||
      g_recorder.storage.HasNoted(Limitation::kMallocUnseen) || !HasRoomFor(1)) {
    return;
  }
  g_monitor.objects.WithReadable(nullptr, [&](LoadedObjects objects, bool /*is_all*/) {
    for (const LoadedObject& object : objects) {
      if (header.runtimes_found == 0 && MayHoldRuntime(object) && HasRuntimesText(object))
        NoteRuntime(object);
    }
  });
}

}  // namespace tfmon
