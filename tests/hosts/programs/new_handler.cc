// Asks each form of operator new for too much. It must call the new-handler until that steps
// down and then throw bad_alloc, or return null for the nothrow forms.
#include <cstdint>
#include <new>

#include "tests/hosts/host.h"

static int calls;
static volatile size_t too_much = SIZE_MAX / 2 + 1;

static void Handler() {
  if (++calls == 3) std::set_new_handler(nullptr);
}

template <class Allocate>
static bool Throws(Allocate allocate) {
  calls = 0;
  std::set_new_handler(Handler);
  bool thrown = false;
  try {
    CHECK(allocate() == nullptr);
  } catch (const std::bad_alloc&) {
    thrown = true;
  }
  CHECK(calls == 3);
  return thrown;
}

int main() {
  constexpr std::align_val_t kAlign{64};
  CHECK(Throws([] { return operator new(too_much); }));
  CHECK(Throws([] { return operator new[](too_much); }));
  CHECK(Throws([] { return operator new(too_much, kAlign); }));
  CHECK(!Throws([] { return operator new(too_much, std::nothrow); }));
  CHECK(!Throws([] { return operator new[](too_much, kAlign, std::nothrow); }));
  puts("ok");
}
