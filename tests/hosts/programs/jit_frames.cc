// Registers unwind tables at run time, as a JIT compiler does, then walks its stack and throws.
// libgcc may allocate while holding its table lock; neither step may deadlock.
#include <unwind.h>

#include <cstdint>

#include "tests/hosts/host.h"

#ifdef __ARM_EABI__
// 32-bit Arm has no such registry, which leaves the walk and the throw.
static void __register_frame(void*) {}
static void __deregister_frame(void*) {}
#else
extern "C" void __register_frame(void*);
extern "C" void __deregister_frame(void*);
#endif

// One CIE and one FDE in .eh_frame layout, covering code that never runs.
struct Tables {
  uint32_t cie_length = 12, cie_id = 0;
  uint8_t cie[8] = {1, 0, 1, 0x78, 16, 0, 0, 0};
  uint32_t fde_length = 4 + 2 * sizeof(uintptr_t), distance_to_cie = 20;
  uintptr_t start = 0, length = 0;
  uint32_t terminator = 0;
};

static _Unwind_Reason_Code CountFrame(_Unwind_Context*, void* frames) {
  ++*static_cast<int*>(frames);
  return _URC_NO_REASON;
}

int main() {
  static char code[64];
  for (int i = 0; i < 20; i++) {
    Tables tables;
    tables.start = reinterpret_cast<uintptr_t>(code);
    tables.length = sizeof code;
    __register_frame(&tables);
    int frames = 0, caught = -1;
    _Unwind_Backtrace(CountFrame, &frames);
    CHECK(frames > 0);
    try {
      throw i;
    } catch (int value) {
      caught = value;
    }
    CHECK(caught == i);
    __deregister_frame(&tables);
  }
  puts("ok");
}
