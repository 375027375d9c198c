// Builds a heap from four lines with blocks of very different sizes, among passing
// blocks of the same sizes. With an argument, the last line keeps that many blocks.
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

namespace {

[[gnu::noinline]] void KeepNodes() { std::memset(std::malloc(200), 1, 200); }
[[gnu::noinline]] void KeepRows() { std::memset(std::malloc(3000), 1, 3000); }
[[gnu::noinline]] void KeepTiles() { std::memset(std::calloc(1, 40'000), 1, 40'000); }

[[gnu::noinline]] void KeepFrames(std::vector<std::vector<char>>& frames) {
  frames.emplace_back(1'000'000);
}

void Work() {
  for (int step = 0; step < 100'000; ++step) {
    KeepNodes();
    std::free(std::malloc(step % 2 == 0 ? 200 : 3000));
    if (step % 15 == 0) KeepRows();
    if (step % 200 == 0) KeepTiles();
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::thread(Work).join();
  std::vector<std::vector<char>> frames;
  frames.reserve(100);
  for (int count = argc > 1 ? std::atoi(argv[1]) : 10; count > 0; --count) KeepFrames(frames);
}
