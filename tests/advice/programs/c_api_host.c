/* c_api_host MODEL THREADS [writable|patched]: runs a model through TFLite's C API, with a delegate
 * of its own. Only the delegate is told of the threads. With a third word it maps the file itself.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host.h"
#include "tflite/c/c_api.h"
#include "tflite/delegates/xnnpack/xnnpack_delegate.h"

#ifndef LOADS
static char* patch;

/* A patched mapping ends up read-only, so that only its pages show the write. */
static TfLiteModel* MapModel(const char* path, const char* how) {
  const int file = open(path, O_RDONLY);
  const size_t bytes = (size_t)lseek(file, 0, SEEK_END);
  char* mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
  CHECK(mapping != MAP_FAILED);
  if (strcmp(how, "patched") == 0) {
    patch = strcpy(mapping + bytes / 2, "patch");
    CHECK(mprotect(mapping, bytes, PROT_READ) == 0);
  }
  return TfLiteModelCreate(mapping, bytes);
}
#endif

int main(int count, char** words) {
  CHECK(count >= 3 && words[1]);
#ifdef LOADS
  LoadedModel loaded;
  CHECK(load_model(&loaded));
  TfLiteInterpreter* interpreter = loaded.interpreter;
#else
  TfLiteXNNPackDelegateOptions xnnpack = TfLiteXNNPackDelegateOptionsDefault();
  xnnpack.num_threads = atoi(words[2]);
  TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsAddDelegate(options, TfLiteXNNPackDelegateCreate(&xnnpack));
  TfLiteModel* model =
      count > 3 ? MapModel(words[1], words[3]) : TfLiteModelCreateFromFile(words[1]);
  TfLiteInterpreter* interpreter = TfLiteInterpreterCreate(model, options);
  CHECK(interpreter && TfLiteInterpreterAllocateTensors(interpreter) == kTfLiteOk);
  CHECK(!patch || strcmp(patch, "patch") == 0);
#endif
  for (int invoke = 0; invoke < 2; ++invoke) {
    TfLiteTensor* input = TfLiteInterpreterGetInputTensor(interpreter, 0);
    FillInput(TfLiteTensorData(input), TfLiteTensorByteSize(input));
    CHECK(TfLiteInterpreterInvoke(interpreter) == kTfLiteOk);
  }
  const TfLiteTensor* output = TfLiteInterpreterGetOutputTensor(interpreter, 0);
  PrintResult(TfLiteTensorData(output), TfLiteTensorByteSize(output));
  return 0;
}
