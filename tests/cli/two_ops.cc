// two_ops NAME BYTES [kill]: runs two ops through the hooks. Node 0, NAME, keeps a block of BYTES.
// Node 1, BRIEF, allocates and frees 1,000 bytes three times. With `kill`, it dies inside node 1,
// after a request that no allocator can meet.
#include <dlfcn.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>

namespace {

void* volatile kept;

void KeepBlock(size_t bytes) { kept = std::malloc(bytes); }

}  // namespace

int main(int argc, char** argv) {
  const auto begin = reinterpret_cast<void* (*)(const char*, int, int)>(
      dlsym(RTLD_DEFAULT, "_ZN6tflite16OnTfLiteOpInvokeEPKcii"));
  const auto end = reinterpret_cast<void (*)(void*)>(
      dlsym(RTLD_DEFAULT, "_ZN6tflite19OnTfLiteOpInvokeEndEPN3tsl8profiler7TraceMeE"));
  if (argc < 3 || begin == nullptr || end == nullptr) return 1;

  void* op = begin(argv[1], 0, 0);
  KeepBlock(std::strtoull(argv[2], nullptr, 10));
  end(op);

  op = begin("BRIEF", 0, 1);
  for (int round = 0; round < 3; ++round) std::free(std::malloc(1000));
  if (argc > 3) {
    KeepBlock(PTRDIFF_MAX);
    std::raise(SIGKILL);
  }
  end(op);
}
