// scripted_loads STEP...: loads the scripted interpreter with a delegate that allocates as XNNPACK
// does. Every step ends by checking each byte of each live block against its formula. The sizes are
// repeated in test_apply.py.
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/unit/hooks/monitored_process.h"
#include "tests/unit/hooks/scripted_interpreter.h"

namespace tfmon::test {
namespace {

void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", what);
  _exit(1);
}

// A real runtime's vectors come through operator new, and so from another call site than its
// arrays.
[[gnu::noinline]] void* MallocForVector(size_t bytes) {
  void* volatile block = std::malloc(bytes);
  return block;
}

constexpr size_t kCopyBytes = 700'000;
constexpr size_t kModelBytes = 2'000'000;
constexpr size_t kModelHeadBytes = 64;

struct Filled {
  uint32_t* words;
  size_t bytes;
  uint32_t seed;

  uint32_t At(size_t index) const { return (index + 1) * 2654435761U + seed * 40503 + bytes; }
  const Filled& Fill() const {
    for (size_t index = 0; index < bytes / 4; ++index) words[index] = At(index);
    return *this;
  }
  bool IsIntact() const {
    for (size_t index = 0; index < bytes / 4; ++index) {
      if (words[index] != At(index)) return false;
    }
    return true;
  }
};

struct Loaded {
  std::unique_ptr<ScriptedInterpreter> interpreter = std::make_unique<ScriptedInterpreter>("model");
  std::vector<Filled> blocks;
  std::vector<void*> others;
  std::array<uintptr_t, 16> allocation{};

  ~Loaded() {
    interpreter.reset();
    for (const Filled& block : blocks) std::free(block.words);
    for (void* other : others) std::free(other);
  }
};

uint32_t g_seed = 0;
const char* g_delegate_name = "TfLiteXNNPackDelegate";
bool g_init_throws = false;
char* g_model = nullptr;
Filled g_weights{};
size_t g_model_kilobytes_in_packing = 0;  // Resident just after a request for packed weights.
std::vector<std::unique_ptr<Loaded>> g_loaded;
thread_local Loaded* g_loading = nullptr;

uint32_t* Aligned(size_t bytes) {
  void* block = nullptr;
  Require(posix_memalign(&block, 64, bytes) == 0, "posix_memalign");
  return static_cast<uint32_t*>(block);
}

// Gives the line of /proc/self/smaps that starts with `key`, or the heading, for this address.
std::string SmapsOf(const void* address, const std::string& key = "") {
  std::ifstream smaps(key.empty() ? "/proc/self/maps" : "/proc/self/smaps");
  bool is_inside = false;
  for (std::string line; std::getline(smaps, line);) {
    char* rest = nullptr;
    const uintptr_t begin = std::strtoul(line.c_str(), &rest, 16);
    if (*rest == '-')
      is_inside = reinterpret_cast<uintptr_t>(address) - begin <
                  std::strtoul(rest + 1, nullptr, 16) - begin;
    if (is_inside && line.starts_with(key)) return line;
  }
  return "";
}

size_t ResidentKilobytesAt(const void* address) {
  const std::string line = SmapsOf(address, "Rss:");
  return line.empty() ? 0 : std::stoul(line.substr(4));
}

void MakeCopy() {
  auto* copy = static_cast<uint32_t*>(MallocForVector(kCopyBytes));
  g_loading->blocks.push_back(Filled{copy, kCopyBytes, g_seed}.Fill());
}

void* Pack(abi::Context* /*context*/, const char* /*data*/, size_t /*length*/) {
  constexpr size_t kTableBytes = 400'000;
  void** table = static_cast<void**>(std::malloc(kTableBytes));
  std::fill_n(table, kTableBytes / sizeof(void*), table);
  g_loading->others.push_back(table);
  for (const size_t bytes : {300'000, 1 << 19, 8000, 1'000'000}) {
    g_loading->blocks.push_back(Filled{Aligned(bytes), bytes, g_seed}.Fill());
    if (g_model == nullptr) continue;
    if (bytes == 1 << 19) g_model_kilobytes_in_packing = ResidentKilobytesAt(g_model);
    Require(g_weights.IsIntact(), "the model, while it is packed");
  }
  if (g_init_throws) throw std::runtime_error("no kernel");
  // XNNPACK's kernels read a little past a block.
  const Filled& whole_pages = g_loading->blocks[2];
  [[maybe_unused]] const volatile uint32_t beyond = whole_pages.words[whole_pages.bytes / 4 + 1];
  g_loading->others.push_back(std::memset(Aligned(600'000), 0, 600'000));
  return nullptr;
}

void LoadInto(Loaded& loaded) {
  g_loading = &loaded;
  loaded.blocks.reserve(8);
  if (g_model != nullptr) {
    loaded.allocation = {1, 2, 3, reinterpret_cast<uintptr_t>(g_model), kModelBytes};
    abi::Tensor& constant = loaded.interpreter->subgraph().tensors[0];
    constant.allocation_type = abi::kConstant;
    constant.data = g_weights.words;
    constant.bytes = g_weights.bytes;
    constant.allocation = loaded.allocation.data();
  }
  loaded.interpreter->AddNode({});
  loaded.interpreter->ApplyDelegate(
      {.kernel = {.init = Pack}, .name = g_delegate_name, .prepare = MakeCopy});
}

void LoadOne() { LoadInto(*g_loaded.emplace_back(std::make_unique<Loaded>())); }

void CheckAll() {
  for (const auto& loaded : g_loaded) {
    for (const Filled& block : loaded->blocks) Require(block.IsIntact(), "a block's bytes");
  }
  Require(g_model == nullptr || g_weights.IsIntact(), "the model's bytes");
}

bool IsBacked(const void* address) {
  return SmapsOf(address).find("-weights") != std::string::npos;
}

void PrintBacked() {
  int backed = 0;
  for (const auto& loaded : g_loaded) {
    for (const Filled& block : loaded->blocks) backed += IsBacked(block.words) ? 1 : 0;
    for (const void* other : loaded->others) Require(!IsBacked(other), "a table is left alone");
  }
  if (g_model != nullptr && IsBacked(g_model + kModelBytes / 2)) ++backed;
  std::printf("%d\n", backed);
}

void UseModelAt(void* start) {
  g_model = static_cast<char*>(start);
  g_weights = {reinterpret_cast<uint32_t*>(g_model + kModelHeadBytes),
               kModelBytes - kModelHeadBytes, 77};
}

void FillModelAt(void* start) {
  UseModelAt(start);
  std::memset(g_model, 0, kModelHeadBytes);
  std::string_view("TFL3").copy(g_model + 4, 4);
  g_weights.Fill();
}

void MapModel(int flags) {
  std::vector<char> bytes(kModelBytes);
  FillModelAt(bytes.data());
  std::ofstream("model.bin").write(bytes.data(), kModelBytes);
  const int file = open("model.bin", O_RDONLY);
  UseModelAt(mmap(nullptr, kModelBytes, PROT_READ, flags, file, 0));
  close(file);
}

// The mapping is read-only again, and only its pages show that it was written to.
void PatchModel() {
  mprotect(g_model, kModelBytes, PROT_READ | PROT_WRITE);
  ++g_weights.seed;
  g_weights.Fill();
  mprotect(g_model, kModelBytes, PROT_READ);
}

void Rewrite() {
  for (Filled& block : g_loaded.back()->blocks) {
    block.seed += 1000;
    block.Fill();
  }
}

void Fork() {
  std::fflush(stdout);
  if (const pid_t child = fork()) {
    int status = 1;
    Require(waitpid(child, &status, 0) == child && status == 0, "the child");
    return;
  }
  CheckAll();
  Rewrite();
  LoadOne();
  CheckAll();
  g_loaded.clear();
  _exit(0);
}

void Reallocate() {
  for (Filled& block : g_loaded.back()->blocks) {
    Require(malloc_usable_size(block.words) >= block.bytes, "the usable size");
    void* moved = std::realloc(block.words, 3 * block.bytes);
    Require(moved != nullptr, "realloc");
    block.words = static_cast<uint32_t*>(moved);
  }
  if (g_model != nullptr) UseModelAt(std::realloc(g_model, 3 * kModelBytes));
}

void LoadOnThreads() {
  std::vector<std::thread> threads;
  g_loaded.resize(4);
  threads.reserve(g_loaded.size());
  for (std::unique_ptr<Loaded>& loaded : g_loaded)
    threads.emplace_back([&loaded] { LoadInto(*(loaded = std::make_unique<Loaded>())); });
  for (std::thread& thread : threads) thread.join();
}

// The application's own blocks come after the exception, from deeper in the stack than the load
// was.
[[gnu::noinline]] void AllocateDeep(Loaded& loaded) {
  [[maybe_unused]] volatile std::array<char, 20'000> padding{};
  for (int count = 0; count < 4; ++count)
    loaded.others.push_back(std::memset(Aligned(500'000), count + 1, 500'000));
}

void ThrowInLoad() {
  g_init_throws = true;
  try {
    LoadOne();
  } catch (const std::runtime_error&) {
    g_init_throws = false;
  }
  AllocateDeep(*g_loaded.back());
}

// A block above the freed ones keeps glibc from shrinking its heap by itself.
void PrintKeptAfterUnload() {
  std::vector<void*> blocks(400);
  for (void*& block : blocks) block = std::memset(std::malloc(20'000), 1, 20'000);
  const void* middle = blocks[200];
  for (void* block : std::span(blocks).first(399)) std::free(block);
  g_loaded.clear();
  std::printf("%zu\n", ResidentKilobytesAt(middle));
}

std::map<std::string, void (*)()> Steps() {
  return {{"load", LoadOne},
          {"unload", [] { g_loaded.clear(); }},
          {"backed", PrintBacked},
          {"retrain", [] { ++g_seed; }},
          {"other_delegate", [] { g_delegate_name = "TfLiteGpuDelegateV2"; }},
          {"heap_model", [] { FillModelAt(std::malloc(kModelBytes)); }},
          {"unmapped_heap", [] { mallopt(M_MMAP_THRESHOLD, 4 * kModelBytes); }},
          {"shared_model", [] { MapModel(MAP_SHARED); }},
          {"private_model", [] { MapModel(MAP_PRIVATE); }},
          {"patch", PatchModel},
          {"load_resident",
           [] {
             LoadOne();
             std::printf("%zu\n%zu\n", g_model_kilobytes_in_packing, ResidentKilobytesAt(g_model));
           }},
          {"rewrite", Rewrite},
          {"fork", Fork},
          {"realloc", Reallocate},
          {"threads", LoadOnThreads},
          {"throw", ThrowInLoad},
          {"lock", [] { Require(mlock(&g_seed, 1) == 0, "mlock"); }},
          {"kept", PrintKeptAfterUnload},
          {"mappings",
           [] {
             std::ifstream maps("/proc/self/maps");
             int count = 0;
             for (std::string line; std::getline(maps, line);)
               count += line.ends_with("-weights") ? 1 : 0;
             std::printf("%d\n", count);
           }},
          {"wait", [] {
             std::puts("0");
             std::fflush(stdout);
             std::getchar();
           }}};
}

}  // namespace

void* RuntimeMalloc(size_t bytes) {
  return bytes >= 128 * sizeof(abi::Tensor) ? MallocForVector(bytes) : std::malloc(bytes);
}
void Free(void* block) { std::free(block); }

}  // namespace tfmon::test

int main(int argc, char** argv) {
  for (const char* step : std::span(argv + 1, argc - 1)) {
    tfmon::test::Steps().at(step)();
    tfmon::test::CheckAll();
  }
}
