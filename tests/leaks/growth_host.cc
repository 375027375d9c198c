// growth_host MODEL PATTERN op|app INVOKES SEED THREADS: each thread runs the pattern with an
// interpreter of its own, inside the op `Probe` or between invokes. It prints the bytes that were
// kept for good. With no arguments, it lists the patterns.
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <semaphore>
#include <string>
#include <thread>
#include <vector>

#include "tests/leaks/patterns.h"
#include "tests/runtime/litert_runner.h"

namespace tfmon::patterns {
namespace {

void* volatile latest_kept;

class RealProgram : public Program {
 public:
  RealProgram(const Pattern& pattern, int64_t invokes, uint64_t seed)
      : Program(invokes, seed), pattern_(pattern) {}

  void Keep(int64_t bytes) override {
    latest_kept = std::malloc(bytes);
    kept_bytes_ += bytes;
  }
  void KeepOnAWorker(int64_t bytes) override {
    if (job_bytes_ == 0) std::thread(&RealProgram::Serve, this).detach();
    job_bytes_ = bytes;
    job_.release();
    done_.acquire();
  }
  void KeepMapped(int64_t bytes) override {
    latest_kept = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    kept_bytes_ += bytes;
  }
  // It ends, but is never joined.
  void KeepThread(int64_t stack_bytes) override {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    pthread_t thread{};
    if (pthread_create(&thread, &attributes, [](void* nothing) { return nothing; }, nullptr) != 0)
      std::abort();
    kept_bytes_ += stack_bytes;
  }
  void Put(int64_t slot, int64_t bytes) override {
    void* old_block = slots_[slot].first;
    if (bytes == 0) std::free(old_block);
    slots_[slot] = {bytes != 0 ? std::realloc(old_block, bytes) : nullptr, bytes};
  }
  int64_t BytesIn(int64_t slot) const override { return slots_[slot].second; }

  void Act() {
    pattern_.act(*this);
    ++step;
  }
  int64_t LeakedBytes() const { return kept_bytes_ != 0 ? kept_bytes_ : BytesIn(0); }

 private:
  [[noreturn]] void Serve() {
    while (true) {
      job_.acquire();
      Keep(job_bytes_);
      done_.release();
    }
  }

  const Pattern& pattern_;
  std::vector<std::pair<void*, int64_t>> slots_{kSlots};
  int64_t kept_bytes_ = 0;
  int64_t job_bytes_ = 0;
  std::binary_semaphore job_{0};
  std::binary_semaphore done_{0};
};

int64_t RunOnThreads(const char* model, const Pattern& pattern, bool is_in_op, int64_t invokes,
                     int seed, int thread_count) {
  // A service's threads share its load. These take turns in a fixed order, so that every run is the
  // same.
  constexpr int kInvokesInATurn = 8;
  std::atomic<int> whose_turn = 0;
  std::vector<RealProgram*> programs;
  std::vector<Runner*> runners;
  for (int index = 0; index < thread_count; ++index) {
    // Never deleted: its worker goes on waiting.
    programs.push_back(new RealProgram(pattern, invokes, seed * 100 + index));
    const auto act = [](void* program) {
      if (program != nullptr) static_cast<RealProgram*>(program)->Act();
    };
    runners.push_back(OpenRunner(model, act, is_in_op ? programs.back() : nullptr));
  }
  const auto serve = [&](int index) {
    for (int64_t invoke = 0; invoke < invokes; ++invoke) {
      for (int whose = 0; (whose = whose_turn) != index;) whose_turn.wait(whose);
      RunOnce(runners[index]);
      if (!is_in_op) programs[index]->Act();
      if ((invoke + 1) % kInvokesInATurn != 0 && invoke + 1 != invokes) continue;
      whose_turn = (index + 1) % thread_count;
      whose_turn.notify_all();
    }
  };
  {
    std::vector<std::jthread> others;
    for (int index = 1; index < thread_count; ++index) others.emplace_back(serve, index);
    serve(0);
  }
  int64_t leaked_bytes = 0;
  for (int index = 0; index < thread_count; ++index) {
    CloseRunner(runners[index]);
    leaked_bytes += programs[index]->LeakedBytes();
  }
  return leaked_bytes;
}

}  // namespace
}  // namespace tfmon::patterns

int main(int argc, char** argv) {
  using namespace tfmon::patterns;
  for (const bool is_later : {false, true}) {
    for (const Pattern& pattern : is_later ? LaterPatterns() : KnownPatterns()) {
      if (argc == 1) {
        std::printf("%s %s %lld %f\n", pattern.name.data(), is_later ? "later" : "known",
                    static_cast<long long>(pattern.fill), pattern.rate);
      } else if (argc == 7 && pattern.name == argv[2]) {
        std::printf("%lld\n", static_cast<long long>(RunOnThreads(
                                  argv[1], pattern, std::string(argv[3]) == "op",
                                  std::stoll(argv[4]), std::stoi(argv[5]), std::stoi(argv[6]))));
        return 0;
      }
    }
  }
  return argc == 1 ? 0 : 2;
}
