// A Node addon whose one function invokes a model, and returns a new ArrayBuffer. It declares the
// little that it needs of Node-API and of TFLite's C API, so that it builds without their headers.
#include <cstddef>
#include <cstdlib>
#include <cstring>

extern "C" {
int napi_create_arraybuffer(void* env, size_t bytes, void** data, void** result);
int napi_create_function(void* env, const char* name, size_t length, void* (*call)(void*, void*),
                         void* data, void** result);
void* TfLiteModelCreateFromFile(const char* path);
void* TfLiteInterpreterCreate(void* model, void* options);
int TfLiteInterpreterAllocateTensors(void* interpreter);
int TfLiteInterpreterInvoke(void* interpreter);
}

namespace {

constexpr size_t kOutputBytes = 50'000;
void* g_interpreter = nullptr;

void* Classify(void* env, void* /*call*/) {
  TfLiteInterpreterInvoke(g_interpreter);
  void* data = nullptr;
  void* buffer = nullptr;
  napi_create_arraybuffer(env, kOutputBytes, &data, &buffer);
  std::memset(data, 1, kOutputBytes);
  return buffer;
}

}  // namespace

extern "C" void* napi_register_module_v1(void* env, void* /*exports*/) {
  g_interpreter = TfLiteInterpreterCreate(TfLiteModelCreateFromFile(std::getenv("MODEL")), nullptr);
  TfLiteInterpreterAllocateTensors(g_interpreter);
  void* function = nullptr;
  napi_create_function(env, "", 0, Classify, nullptr, &function);
  return function;
}
