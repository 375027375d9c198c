/* Calls all of tfmon.h, and prints what it returned. Valid as C and as C++. */
#include <stdio.h>
#include <stdlib.h>
#include <tfmon.h>

static void* volatile kept;

int main(void) {
  const tfmon_figures before = tfmon_read_figures();
  tfmon_scope_begin("preprocess");
  kept = malloc(100000);
  tfmon_pause();
  kept = malloc(7000);
  tfmon_resume();
  kept = malloc(23);
  tfmon_scope_end();
  const tfmon_figures after = tfmon_read_figures();
  printf("loaded=%d allocations=%d bytes=%d dumped=%d\n", tfmon_is_loaded(),
         (int)(after.allocations - before.allocations), (int)(after.live_bytes - before.live_bytes),
         tfmon_dump());
  return 0;
}
