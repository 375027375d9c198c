// Hooks that do nothing and give way to any others, like those inside an instrumented runtime.
#include "tests/hosts/tflite_hooks.h"

namespace tflite {

using tsl::profiler::TraceMe;

[[gnu::weak]] void OnTfLiteOpPrepare(const char*, int, int) {}
[[gnu::weak]] TraceMe* OnTfLiteSubgraphInvoke(const char*, int) { return nullptr; }
[[gnu::weak]] void OnTfLiteSubgraphInvokeEnd(TraceMe*) {}
[[gnu::weak]] TraceMe* OnTfLiteOpInvoke(const char*, int, int) { return nullptr; }
[[gnu::weak]] void OnTfLiteOpInvokeEnd(TraceMe*) {}
[[gnu::weak]] void OnTfLiteTensorAlloc(TfLiteTensor*, size_t) {}
[[gnu::weak]] void OnTfLiteTensorDealloc(TfLiteTensor*) {}
[[gnu::weak]] void OnTfLiteArenaAlloc(int, int, size_t) {}
[[gnu::weak]] void OnTfLiteArenaDealloc(int, int, size_t) {}
[[gnu::weak]] void PauseHeapMonitoring(bool) {}
[[gnu::weak]] void OnTfLiteInterpreterEnd() {}

}  // namespace tflite
