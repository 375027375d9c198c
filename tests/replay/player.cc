// player SCRIPT: makes the calls that a script lists, for real. See script.py for the language.
//
// The player allocates nothing of its own, so a capture holds the script's blocks and no others.
// Every call comes from one function, and so from one stack depth until the script says "enter".
#include <fcntl.h>
#include <malloc.h>
#include <semaphore.h>
#include <sys/syscall.h>

#include <array>
#include <cinttypes>
#include <csignal>
#include <cstdint>
#include <string_view>

#include "hooks/include/tfmon.h"
#include "tests/hosts/host.h"
#include "tests/hosts/tflite_hooks.h"

extern "C" [[gnu::weak]] uint64_t advance_test_clock(uint64_t nanoseconds);

namespace {

// The current line. Each takes the place of the last, so a name's address says nothing about it.
class Script {
 public:
  void Load(const char* path) {
    const int file = open(path, O_RDONLY);
    const ssize_t size = read(file, text_.data(), text_.size());
    CHECK(size >= 0 && static_cast<size_t>(size) < text_.size() && close(file) == 0);
  }

  // The next line's first word, or an empty one at the end.
  std::string_view NextVerb() {
    const char* start = &text_[position_];
    const size_t length = strcspn(start, "\n");
    if (length == 0) return {};
    CHECK(length < line_.size());
    memcpy(line_.data(), start, length);
    line_[length] = '\0';
    position_ += length + 1;
    return strtok_r(line_.data(), " ", &rest_);
  }

  char* Word() {
    char* word = strtok_r(nullptr, " ", &rest_);
    CHECK(word);
    return word;
  }
  const char* Name() {
    const char* word = Word();
    return strcmp(word, "(null)") == 0 ? nullptr : word;
  }
  int64_t Number() { return strtoll(Word(), nullptr, 10); }

 private:
  std::array<char, 16 << 20> text_;
  std::array<char, 8192> line_;
  size_t position_;
  char* rest_;
};

struct Thread {
  sem_t turn;
  pthread_t handle;
  bool is_running;
};

// What the End hooks of one frame are to be given. Errors leave some behind.
struct Tokens {
  std::array<tsl::profiler::TraceMe*, 256> ring;
  uint8_t top;

  void Push(tsl::profiler::TraceMe* token) { ring[top++] = token; }
  tsl::profiler::TraceMe* Pop() { return ring[--top]; }
};

// Only the thread whose turn it is touches these.
Script script;
std::array<void*, 1 << 18> blocks;  // A freed block's address stays, to dangle as the runtime's do.
std::array<TfLiteTensor, 1 << 14> tensors;
std::array<Thread, 300> threads;
Thread* current = threads.data();
Thread* retired;

template <class Array>
auto& Pick(Array& array) {
  const auto index = static_cast<size_t>(script.Number());
  CHECK(index < array.size());
  return array[index];
}

const int* ReadDims() {
  static std::array<int, 32> dims;
  char* text = script.Word();
  if (*text != '[') return nullptr;
  for (dims[0] = 0; *text != ']' && text[1] != ']';) dims[++dims[0]] = strtol(text + 1, &text, 10);
  return dims.data();
}

void Play();

void AwaitTurn(Thread& thread) {
  CHECK(sem_wait(&thread.turn) == 0);
  if (!retired) return;
  JoinThread(retired->handle);
  retired->is_running = false;
  retired = nullptr;
}

void* RunThread(void* thread) {
  AwaitTurn(*static_cast<Thread*>(thread));
  Play();
  retired = current;
  current = threads.data();
  CHECK(sem_post(&current->turn) == 0);
  return nullptr;
}

void SwitchTo(Thread& next) {
  Thread& self = *current;
  if (!next.is_running) {
    tflite::PauseHeapMonitoring(true);  // pthread_create allocates.
    next.handle = StartThread(RunThread, &next);
    tflite::PauseHeapMonitoring(false);
    next.is_running = true;
  }
  current = &next;
  CHECK(sem_post(&next.turn) == 0);
  AwaitTurn(self);
}

void Fork(std::string_view how) {
  const pid_t child = how == "fork"    ? fork()
                      : how == "_Fork" ? _Fork()
                                       : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (child == 0) return;
  CHECK(WaitFor(child) == 0);
  for (int open = 1; open > 0;) {
    const std::string_view verb = script.NextVerb();
    CHECK(!verb.empty());
    open += (verb == "fork") - (verb == "parent");
  }
}

void End(std::string_view how) {
  if (how == "exit") exit(0);
  if (how == "_exit") _exit(0);
  if (how == "kill") raise(SIGKILL);
  if (how == "abort") abort();
  if (how == "crash") *static_cast<volatile int*>(blocks[0]) = 1;
  CHECK(how == "exec" && execl("/proc/self/exe", "player", script.Word(), nullptr) == 0);
}

void PrintFigures() {
  static std::array<char, 256> text;
  const tfmon_figures now = tfmon_read_figures();
  const int length =
      snprintf(text.data(), text.size(), "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 "\n",
               now.allocations, now.frees, now.allocated_bytes, now.live_bytes);
  CHECK(write(STDOUT_FILENO, text.data(), length) == length);
}

void AwaitInput() {
  char byte = '\n';
  CHECK(write(STDOUT_FILENO, &byte, 1) == 1 && read(STDIN_FILENO, &byte, 1) == 1);
}

[[gnu::noinline]] void Play() {
  Tokens ops{};
  Tokens subgraphs{};
  for (std::string_view verb; !(verb = script.NextVerb()).empty() && verb != "leave";) {
    if (verb == "malloc" || verb == "calloc") {
      void*& block = Pick(blocks);
      CHECK(block = verb == "malloc" ? malloc(script.Number()) : calloc(1, script.Number()));
    } else if (verb == "memalign") {
      void*& block = Pick(blocks);
      const size_t alignment = script.Number();
      CHECK(posix_memalign(&block, alignment, script.Number()) == 0);
    } else if (verb == "realloc") {
      void* old = Pick(blocks);
      void*& block = Pick(blocks);
      CHECK(block = realloc(old, script.Number()));
    } else if (verb == "refused") {
      void* old = Pick(blocks);
      CHECK(!(old ? realloc(old, script.Number()) : malloc(script.Number())));
    } else if (verb == "free") {
      free(Pick(blocks));
    } else if (verb == "pause") {
      tflite::PauseHeapMonitoring(script.Number());
    } else if (verb == "prepare" || verb == "op_begin") {
      const bool is_prepare = verb == "prepare";
      const char* name = script.Name();
      const int subgraph = script.Number();
      if (is_prepare) tflite::OnTfLiteOpPrepare(name, subgraph, script.Number());
      if (!is_prepare) ops.Push(tflite::OnTfLiteOpInvoke(name, subgraph, script.Number()));
    } else if (verb == "op_end") {
      tflite::OnTfLiteOpInvokeEnd(ops.Pop());
    } else if (verb == "subgraph_begin") {
      const int subgraph = script.Number();
      subgraphs.Push(tflite::OnTfLiteSubgraphInvoke(script.Name(), subgraph));
    } else if (verb == "subgraph_end") {
      tflite::OnTfLiteSubgraphInvokeEnd(subgraphs.Pop());
    } else if (verb == "tensor_alloc") {
      TfLiteTensor& tensor = Pick(tensors);
      tensor.data = Pick(blocks);
      const size_t bytes = script.Number();
      tensor.bytes = script.Number();
      tensor.dims = ReadDims();
      tensor.name = script.Name();
      tflite::OnTfLiteTensorAlloc(&tensor, bytes);
    } else if (verb == "tensor_dealloc") {
      TfLiteTensor& tensor = Pick(tensors);
      tensor = {.data = Pick(blocks), .bytes = static_cast<size_t>(script.Number())};
      tflite::OnTfLiteTensorDealloc(&tensor);
    } else if (verb == "arena_alloc" || verb == "arena_dealloc") {
      const auto hook =
          verb == "arena_alloc" ? tflite::OnTfLiteArenaAlloc : tflite::OnTfLiteArenaDealloc;
      const int subgraph = script.Number();
      const int arena = script.Number();
      hook(subgraph, arena, script.Number());
    } else if (verb == "interpreter_end") {
      tflite::OnTfLiteInterpreterEnd();
    } else if (verb == "scope_begin") {
      tfmon_scope_begin(script.Name());
    } else if (verb == "scope_end") {
      tfmon_scope_end();
    } else if (verb == "switch") {
      script.Number() ? tfmon_resume() : tfmon_pause();
    } else if (verb == "pass_seconds") {
      CHECK(advance_test_clock != nullptr);
      advance_test_clock(script.Number() * uint64_t{1'000'000'000});
    } else if (verb == "dump") {
      CHECK(tfmon_dump() == script.Number());
    } else if (verb == "figures") {
      PrintFigures();
    } else if (verb == "enter") {
      Play();
    } else if (verb == "thread") {
      SwitchTo(Pick(threads));
    } else if (verb == "fork") {
      Fork(script.Word());
    } else if (verb == "end") {
      End(script.Word());
    } else if (verb == "chdir") {
      CHECK(chdir(script.Word()) == 0);
    } else if (verb == "wait") {
      AwaitInput();
    } else {
      CHECK(verb == "#");
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  script.Load(argv[1]);
  for (Thread& thread : threads) CHECK(sem_init(&thread.turn, 0, 0) == 0);
  current->is_running = true;
  Play();
}
