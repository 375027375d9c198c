// The native methods of Host.java. The variable MODEL names the model.
#include <stdlib.h>

void* TfLiteModelCreateFromFile(const char* path);
void* TfLiteInterpreterCreate(void* model, void* options);
int TfLiteInterpreterAllocateTensors(void* interpreter);
int TfLiteInterpreterInvoke(void* interpreter);

static void* interpreter;

void Java_Host_load(void) {
  interpreter = TfLiteInterpreterCreate(TfLiteModelCreateFromFile(getenv("MODEL")), NULL);
  if (TfLiteInterpreterAllocateTensors(interpreter) != 0) abort();
}

void Java_Host_invoke(void) {
  if (TfLiteInterpreterInvoke(interpreter) != 0) abort();
}
