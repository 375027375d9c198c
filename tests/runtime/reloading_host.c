// reloading_host LIBRARY MODEL HOW COUNT: keeps loading models, or the runtime itself, through
// TFLite's C API.
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "tests/hosts/host.h"

static void* library;
static char model_bytes[1 << 20] __attribute__((aligned(16)));
static size_t model_size;

static void* Call(const char* name, void* first, void* second) {
  return ((void* (*)(void*, void*))FindSymbol(library, name))(first, second);
}

static void RunModel(int invokes) {
  void* model = Call("TfLiteModelCreate", model_bytes, (void*)model_size);
  void* interpreter = Call("TfLiteInterpreterCreate", model, NULL);
  CHECK(interpreter && (int)(long)Call("TfLiteInterpreterAllocateTensors", interpreter, NULL) == 0);
  for (int invoke = 0; invoke < invokes; ++invoke)
    CHECK((int)(long)Call("TfLiteInterpreterInvoke", interpreter, NULL) == 0);
  Call("TfLiteInterpreterDelete", interpreter, NULL);
  Call("TfLiteModelDelete", model, NULL);
}

// The marker is in a weight or in a tensor's name.
static void RunVersions(const char* marker, int count) {
  char* place = memmem(model_bytes, model_size, marker, 4);
  CHECK(place);
  for (int version = 0; version < count; ++version) {
    for (int digit = 0; digit < 4; ++digit)
      place[digit] = (char)('0' + (version >> 4 * digit & 15));
    RunModel(2);
  }
}

// A page that is kept where the runtime was makes each load land somewhere else.
static void ReloadRuntime(const char* path, int count) {
  for (int load = 0; load < count; ++load) {
    RunModel(3);
    char* code = FindSymbol(library, "TfLiteInterpreterInvoke");
    char* page = code - (size_t)code % sysconf(_SC_PAGESIZE);
    CHECK(dlclose(library) == 0);
    CHECK(mmap(page, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == page);
    library = dlopen(path, RTLD_NOW);
  }
}

#ifdef __x86_64__
// The rest stands in for a thread that frees an object just after the kernel has looked at it.
static void** volatile doomed;

long syscall(long number, ...) {
  va_list list;
  va_start(list, number);
  long words[6];
  for (int index = 0; index < 6; ++index) words[index] = va_arg(list, long);
  va_end(list);
  register long fourth __asm__("r10") = words[3];
  register long fifth __asm__("r8") = words[4];
  register long sixth __asm__("r9") = words[5];
  long result = number;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(fourth), "r"(fifth),
                     "r"(sixth)
                   : "rcx", "r11", "memory");
  const long address = words[number == SYS_futex ? 0 : 1];
  if (doomed && (unsigned long)(address - (long)doomed) < 4096) {
    void* page = doomed;
    doomed = NULL;
    CHECK(syscall(SYS_munmap, page, 4096) == 0);
  }
  if ((unsigned long)result < -4095UL) return result;
  errno = (int)-result;
  return -1;
}

// A Subgraph under construction has reserved its tensors, points at itself, and reserves its nodes.
static void ImitateSubgraph(void) {
  RunModel(1);
  // In a pause, any address can be a Subgraph's, and not only a counted block's.
  ((void (*)(int))FindSymbol(RTLD_DEFAULT, "_ZN6tflite19PauseHeapMonitoringEb"))(1);
  void** volatile object =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  object[8] = object;
  object[0] = malloc(14336);
  doomed = object;
  free(malloc(21504));
  CHECK(doomed == NULL);
}
#else
static void ImitateSubgraph(void) { RunModel(1); }
#endif

int main(int count, char** words) {
  CHECK(count == 5);
  library = dlopen(words[1], RTLD_NOW);
  CHECK(library);
  model_size = read(open(words[2], O_RDONLY), model_bytes, sizeof model_bytes);
  const int loads = (int)strtol(words[4], NULL, 10);
  if (strcmp(words[3], "runtime") == 0) {
    ReloadRuntime(words[1], loads);
  } else if (strcmp(words[3], "imitation") == 0) {
    ImitateSubgraph();
  } else {
    RunVersions(words[3], loads);
  }
  return 0;
}
