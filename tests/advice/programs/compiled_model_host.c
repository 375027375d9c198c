/* compiled_model_host MODEL THREADS: runs a model through LiteRT's C API. */
#include "host.h"
#include "litert/c/litert_compiled_model.h"
#include "litert/c/litert_environment.h"
#include "litert/c/litert_model.h"
#include "litert/c/litert_opaque_options.h"
#include "litert/c/litert_options.h"
#include "litert/c/litert_tensor_buffer.h"

#ifndef LOADS
typedef struct {
  LiteRtEnvironment environment;
  LiteRtModel file;
  LiteRtCompiledModel compiled;
} LoadedModel;

static void Load(LoadedModel* model, const char* path, const char* threads) {
  LiteRtOptions options;
  CHECK(!LiteRtCreateEnvironment(0, NULL, &model->environment));
  CHECK(!LiteRtCreateModelFromFile(model->environment, path, &model->file));
  CHECK(!LiteRtCreateOptions(&options));
  CHECK(!LiteRtSetOptionsHardwareAccelerators(options, kLiteRtHwAcceleratorCpu));
  for (int is_new = 0; is_new < 2; ++is_new) {
    LiteRtOpaqueOptions cpu;
    char* text = malloc(64);
    snprintf(text, 64, "num_threads = %s\n", threads);
    CHECK(!LiteRtCreateOpaqueOptions(is_new ? "cpu_options" : "xnnpack", text, free, &cpu));
    CHECK(!LiteRtAddOpaqueOptions(options, cpu));
  }
  CHECK(!LiteRtCreateCompiledModel(model->environment, model->file, options, &model->compiled));
}
#endif

static LiteRtTensorBuffer BufferOf(const LoadedModel* model, int is_input) {
  LiteRtSubgraph subgraph;
  LiteRtTensor tensor;
  LiteRtRankedTensorType type;
  LiteRtTensorBufferRequirements needs;
  LiteRtTensorBuffer buffer;
  CHECK(!LiteRtGetModelSubgraph(model->file, 0, &subgraph));
  CHECK(!(is_input ? LiteRtGetSubgraphInput : LiteRtGetSubgraphOutput)(subgraph, 0, &tensor));
  CHECK(!LiteRtGetRankedTensorType(tensor, &type));
  CHECK(is_input ? !LiteRtGetCompiledModelInputBufferRequirements(model->compiled, 0, 0, &needs)
                 : !LiteRtGetCompiledModelOutputBufferRequirements(model->compiled, 0, 0, &needs));
  CHECK(
      !LiteRtCreateManagedTensorBufferFromRequirements(model->environment, &type, needs, &buffer));
  return buffer;
}

static void* Lock(LiteRtTensorBuffer buffer, size_t* bytes) {
  void* data;
  CHECK(!LiteRtGetTensorBufferPackedSize(buffer, bytes));
  CHECK(!LiteRtLockTensorBuffer(buffer, &data, kLiteRtTensorBufferLockModeReadWrite));
  return data;
}

int main(int count, char** words) {
  CHECK(count == 3 && words[1]);
  LoadedModel model;
#ifdef LOADS
  CHECK(load_model(&model));
#else
  Load(&model, words[1], words[2]);
#endif
  LiteRtTensorBuffer input = BufferOf(&model, 1), output = BufferOf(&model, 0);
  size_t bytes;
  void* data = Lock(input, &bytes);
  FillInput(data, bytes);
  CHECK(!LiteRtUnlockTensorBuffer(input));
  for (int invoke = 0; invoke < 2; ++invoke)
    CHECK(!LiteRtRunCompiledModel(model.compiled, 0, 1, &input, 1, &output));
  data = Lock(output, &bytes);
  PrintResult(data, bytes);
  return 0;
}
