// The hooks that an instrumented TFLite calls. The compiler mangles them as it does for the
// runtime, so size_t comes out right on 32-bit targets too.
#pragma once

#include <array>
#include <cstddef>

// The runtime's field order, as far as the name.
struct TfLiteTensor {
  int type;
  void* data;
  const int* dims;  // The rank, then each dimension.
  std::array<int, 2> quantization;
  int allocation_type;
  size_t bytes;
  const void* allocation;
  const char* name;
  std::array<void*, 6> rest;
};

namespace tsl::profiler {
class TraceMe;
}

namespace tflite {

void OnTfLiteOpPrepare(const char* name, int subgraph, int node);
tsl::profiler::TraceMe* OnTfLiteSubgraphInvoke(const char* name, int subgraph);
void OnTfLiteSubgraphInvokeEnd(tsl::profiler::TraceMe* token);
tsl::profiler::TraceMe* OnTfLiteOpInvoke(const char* name, int subgraph, int node);
void OnTfLiteOpInvokeEnd(tsl::profiler::TraceMe* token);
void OnTfLiteTensorAlloc(TfLiteTensor* tensor, size_t bytes);
void OnTfLiteTensorDealloc(TfLiteTensor* tensor);
void OnTfLiteArenaAlloc(int subgraph, int arena, size_t bytes);
void OnTfLiteArenaDealloc(int subgraph, int arena, size_t bytes);
void PauseHeapMonitoring(bool pause);
void OnTfLiteInterpreterEnd();

}  // namespace tflite
