// Calls the hooks as a runtime does whose op fails: it returns without their End calls. The
// program then allocates from deeper in the stack than the op ever was.
#include "tests/hosts/host.h"
#include "tests/hosts/tflite_hooks.h"

namespace {

void* volatile g_block;

[[gnu::noinline]] void Allocate(int depth, size_t bytes) {
  // The frame is not written to, so the return addresses of the invoke stay in it.
  char room[1000];
  __asm__ volatile("" : : "r"(room) : "memory");
  if (depth == 0) g_block = malloc(bytes);
  if (depth != 0) Allocate(depth - 1, bytes);
  __asm__ volatile("" : : "r"(room) : "memory");
}

[[gnu::noinline]] bool Invoke() {
  tflite::OnTfLiteSubgraphInvoke("main", 0);
  tflite::OnTfLiteOpInvokeEnd(tflite::OnTfLiteOpInvoke("ADD", 0, 0));
  tflite::OnTfLiteOpInvoke("GATHER", 0, 1);
  Allocate(5, 700);
  return g_block == nullptr;
}

}  // namespace

int main() {
  for (int round = 0; round < 3; ++round) {
    CHECK(!Invoke());
    Allocate(10, 50000);
  }
}
