// Short-lived threads allocate in thread_local destructors and in every round of their
// pthread key destructors. Each must run, and the main thread can free what they left.
#include <atomic>
#include <string>
#include <thread>

#include "tests/hosts/host.h"

static pthread_key_t key;
static std::atomic<int> key_calls, object_calls;

struct Ticket {
  int rounds_left;
  char** result;
};

struct Farewell {
  std::string text = std::string(100, 'a');
  ~Farewell() {
    text.append(5000, 'b');
    object_calls++;
  }
};

static void Release(void* value) {
  Ticket ticket = *static_cast<Ticket*>(value);
  delete static_cast<Ticket*>(value);
  key_calls++;
  if (--ticket.rounds_left > 0)
    CHECK(pthread_setspecific(key, new Ticket(ticket)) == 0);
  else
    *ticket.result = strdup("last words");
}

int main() {
  constexpr int kBatches = 100, kThreads = 4;
  CHECK(pthread_key_create(&key, Release) == 0);
  for (int batch = 0; batch < kBatches; batch++) {
    char* results[kThreads] = {};
    std::thread threads[kThreads];
    for (int i = 0; i < kThreads; i++)
      threads[i] = std::thread([result = &results[i]] {
        thread_local Farewell farewell;
        CHECK(farewell.text.size() == 100);
        CHECK(pthread_setspecific(key, new Ticket{PTHREAD_DESTRUCTOR_ITERATIONS, result}) == 0);
      });
    for (auto& thread : threads) thread.join();
    for (char* result : results) {
      CHECK(result && strcmp(result, "last words") == 0);
      free(result);
    }
  }
  CHECK(object_calls == kBatches * kThreads);
  CHECK(key_calls == kBatches * kThreads * PTHREAD_DESTRUCTOR_ITERATIONS);
  puts("ok");
}
