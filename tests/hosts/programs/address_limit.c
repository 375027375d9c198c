// Restarts itself with 512 MiB of address space and allocates until refused. It must start,
// get at least half of that, see ENOMEM instead of crashing, and recover after freeing.
#include <errno.h>
#include <sys/resource.h>

#include "tests/hosts/host.h"

enum { kMebibyte = 1 << 20, kLimit = 512 };

int main(int argc, char** argv) {
  if (argc == 1) {
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){kLimit * kMebibyte, kLimit * kMebibyte}) == 0);
    CHECK(execl("/proc/self/exe", argv[0], "limited", (char*)NULL) != -1);
  }
  static void* blocks[kLimit];
  int count = 0;
  while (count < kLimit && (errno = 0, blocks[count] = malloc(kMebibyte))) count++;
  CHECK(count < kLimit && errno == ENOMEM);
  CHECK(count >= kLimit / 2);
  while (count > 0) free(blocks[--count]);
  void* block = malloc(kMebibyte);
  CHECK(block);
  free(block);
  puts("ok");
}
