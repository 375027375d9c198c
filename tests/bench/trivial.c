// A program that is all start-up and exit. Its one block shows that a monitor was watching.
#include <stdlib.h>

int main(void) {
  free(malloc(100));
  return 0;
}
