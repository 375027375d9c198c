// A library that keeps memory of its own: for each thread that calls it, and for an open stream.
#include <vector>

namespace {

std::vector<std::vector<char>>* g_lattice = nullptr;

}  // namespace

extern "C" void Smooth() {
  static thread_local char* volatile scratch = nullptr;
  if (scratch == nullptr) scratch = new char[3000]();
}

extern "C" void OpenStream() { g_lattice = new std::vector<std::vector<char>>; }
extern "C" void FeedStream() { g_lattice->emplace_back(9000, 'x'); }
extern "C" void CloseStream() { delete g_lattice; }
