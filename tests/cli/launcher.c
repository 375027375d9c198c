/* Runs its arguments, as a static container entry point does. */
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc > 1) execv(argv[1], argv + 1);
  return 1;
}
