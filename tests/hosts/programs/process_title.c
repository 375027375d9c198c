// Overwrites its arguments and environment, as servers do to set their title. No descriptor may
// be open but the standard three, and nothing may still point into those strings.
#include <fcntl.h>

#include "tests/hosts/host.h"

static void Overwrite(char** strings) {
  for (; *strings; strings++) memset(*strings, '#', strlen(*strings));
}

int main(int argc, char** argv) {
  (void)argc;
  ChurnAllSizes();
  for (int descriptor = 3; descriptor < 1024; descriptor++) CHECK(fcntl(descriptor, F_GETFD) < 0);
  Overwrite(argv);
  Overwrite(environ);
  CHECK(clearenv() == 0);
  ChurnAllSizes();
  puts("ok");
}
