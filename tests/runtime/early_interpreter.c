// Preloaded after tfmon, so that its constructor builds an interpreter before tfmon has started.
#include "tests/hosts/host.h"

static void* runtime;
static void* interpreter;

static void* Call(const char* name, void* first, void* second) {
  return ((void* (*)(void*, void*))FindSymbol(runtime, name))(first, second);
}

static void Do(const char* name, void* argument) {
  CHECK((int)(long)Call(name, interpreter, argument) == 0);
}

__attribute__((constructor)) static void Build(void) {
  runtime = dlopen(getenv("EARLY_RUNTIME"), RTLD_NOW);
  CHECK(runtime);
  void* model = Call("TfLiteModelCreateFromFile", getenv("EARLY_MODEL"), NULL);
  interpreter = Call("TfLiteInterpreterCreate", model, NULL);
}

// `delegate` may be null.
void InvokeEarlyInterpreter(void* delegate, int invokes) {
  if (delegate) Do("TfLiteInterpreterModifyGraphWithDelegate", delegate);
  Do("TfLiteInterpreterAllocateTensors", NULL);
  for (int invoke = 0; invoke < invokes; ++invoke) Do("TfLiteInterpreterInvoke", NULL);
}
