#include "hooks/attach/runtime_api.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "hooks/attach/runtime_marker.h"

namespace tfmon {
namespace {

constexpr std::string_view kCreateInterpreter = "TfLiteInterpreterCreate";
constexpr std::string_view kCreateCompiledModel = "LiteRtCreateCompiledModel";
// The weight cache of TFLite 2.17 crashes. This symbol and this text came with the next release.
constexpr std::string_view kWeightCacheSymbol = "TfLiteXNNPackDelegateInMemoryFilePath";
constexpr std::string_view kWeightCacheText = "XNNPack in-memory weight cache";
constexpr std::string_view kMediaPipeText = "CalculatorGraphConfig";

bool Exports(const LoadedObject& object, std::string_view name) {
  return object.FindSymbol(name) != nullptr;
}

template <class Predicate>
bool ImportsAny(const LoadedObject& object, Predicate matches) {
  bool is_found = false;
  object.ForEachImport([&](std::string_view name, void** /*slot*/) {
    is_found = is_found || (matches(name) && !Exports(object, name));
  });
  return is_found;
}

bool IsWrittenInCpp(const LoadedObject& object) {
  return ImportsAny(object, [](std::string_view name) { return name.starts_with("_Z"); });
}

// A package's folder has the name by which Python imports it.
std::optional<RuntimeApi> ApiOfPythonPackage(const LoadedObject& runtime) {
  const std::string_view folder = runtime.name().substr(0, runtime.name().rfind('/') + 1);
  if (folder.ends_with("/ai_edge_litert/")) {
    struct stat64 status{};
    const bool has_options =
        stat64(std::string(folder).append("cpu_options.py").c_str(), &status) == 0;
    return RuntimeApi{
        Exports(runtime, kCreateCompiledModel) ? Api::kCompiledModelPython : Api::kLiteRtPython,
        has_options ? kHasXnnpackOptions | kHasWeightCache : 0};
  }
  if (folder.ends_with("/tflite_runtime/")) return RuntimeApi{Api::kTfliteRuntimePython};
  if (folder.ends_with("/tensorflow/lite/python/") ||
      folder.ends_with("/tensorflow/lite/python/interpreter_wrapper/")) {
    return RuntimeApi{Api::kTensorFlowPython};
  }
  return std::nullopt;
}

RuntimeApi InterpreterApi(Api api, const LoadedObject& runtime) {
  return {api, (Exports(runtime, "TfLiteXNNPackDelegateCreate") ? kHasXnnpackOptions : 0) |
                   (Exports(runtime, kWeightCacheSymbol) ? kHasWeightCache : 0)};
}

// LiteRT changed how models are loaded until 2.1.6, which is the first to export this function.
RuntimeApi CompiledModelApi(bool is_cpp, const LoadedObject& runtime) {
  return {is_cpp ? Api::kCompiledModelCpp : Api::kCompiledModelC,
          Exports(runtime, "LiteRtCreateModelFromFd") ? kHasXnnpackOptions | kHasWeightCache : 0};
}

std::optional<RuntimeApi> ApiImportedBy(const LoadedObject& caller, const LoadedObject& runtime) {
  const auto calls = [&](std::string_view part) {
    return ImportsAny(caller, [&](std::string_view name) {
      return name.find(part) != std::string_view::npos && Exports(runtime, name);
    });
  };
  if (calls("litert_lm_engine_create")) return RuntimeApi{Api::kFramework};
  if (calls("InterpreterBuilder")) return InterpreterApi(Api::kCpp, runtime);
  if (calls(kCreateInterpreter)) return InterpreterApi(Api::kC, runtime);
  if (calls(kCreateCompiledModel)) return CompiledModelApi(IsWrittenInCpp(caller), runtime);
  return std::nullopt;
}

// Nothing imports a runtime whose functions are found with dlsym, or in a table as by LiteRT's C++
// API, so its exports must tell.
RuntimeApi ApiExportedBy(const LoadedObject& runtime, LoadedObjects objects) {
  const bool has_python = HasPython(objects);
  if (Exports(runtime, kCreateInterpreter)) {
    RuntimeApi found = InterpreterApi(has_python ? Api::kCFromPython : Api::kC, runtime);
    if (Exports(runtime, "litert_lm_engine_create")) found.features |= kMayBeLiteRtLm;
    return found;
  }
  if (has_python || !Exports(runtime, kCreateCompiledModel)) return {Api::kFramework};
  const bool is_cpp = std::any_of(objects.begin(), objects.end(), [](const LoadedObject& object) {
    return object.IsProgram() && IsWrittenInCpp(object);
  });
  return CompiledModelApi(is_cpp, runtime);
}

}  // namespace

bool HasPython(LoadedObjects objects) {
  return std::any_of(objects.begin(), objects.end(), [](const LoadedObject& object) {
    return Exports(object, "Py_IsInitialized");
  });
}

ManagedHeap FindManagedHeap(LoadedObjects objects) {
  using enum ManagedHeap;
  constexpr std::array<std::pair<std::string_view, ManagedHeap>, 5> kExports = {
      {{"_cgo_topofstack", kGo},
       {"JVM_GC", kJava},
       {"_ZN2v87Isolate10GetCurrentEv", kV8},
       {"coreclr_initialize", kDotNet},
       {"rb_gc_start", kRuby}}};
  for (const LoadedObject& object : objects) {
    for (const auto& [name, heap] : kExports) {
      if (Exports(object, name)) return heap;
    }
  }
  return kNone;
}

RuntimeApi IdentifyApi(const LoadedObject& runtime, LoadedObjects objects) {
  if (runtime.IsProgram()) {
    if (HasText(runtime, kMediaPipeText)) return {Api::kFramework};
    return {Api::kStatic,
            kHasXnnpackOptions | (HasText(runtime, kWeightCacheText) ? kHasWeightCache : 0)};
  }
  if (const auto found = HasPython(objects) ? ApiOfPythonPackage(runtime) : std::nullopt)
    return *found;
  for (const LoadedObject& caller : objects) {
    if (&caller == &runtime) continue;
    if (const auto found = ApiImportedBy(caller, runtime)) return *found;
  }
  return ApiExportedBy(runtime, objects);
}

}  // namespace tfmon
