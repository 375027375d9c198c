#include "hooks/attach/micro_heap.h"

#include <algorithm>
#include <array>

#include "buffer/os/kernel_copier.h"
#include "hooks/attach/runtime_marker.h"
#include "hooks/attach/symbol_binding.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/micro/arena_facts.h"
#include "hooks/process/monitor.h"
#include "hooks/stacks/cpython.h"

namespace tfmon {
namespace {

// Every release has this function, and its allocator this message.
constexpr std::string_view kMicroSymbol = "_Z11MicroPrintfPKcz";
constexpr std::string_view kMicroText = "Failed to resize buffer. Requested";
// The search of a larger program could hold up one of its frees for a millisecond or more.
constexpr size_t kLargestProgramSearchedEarly = 8 << 20;

// A model may follow a header, as in Python's bytes, and an arena be aligned within its block.
constexpr size_t kSearchedStartBytes = 128;
constexpr size_t kSearchedEndBytes = 2 * micro::kAllocatorReach;
// An allocator hands a smaller block out again, so the program cannot have left it protected.
constexpr size_t kLeastProtectedBytes = 128 << 10;
constexpr int kMostSearchedBlocks = 20'000;

constinit bool g_has_micro = false;
// The live arenas that have been read, whose models may be gone. The graphs' lock guards these.
constinit std::array<micro::Arena, 16> g_read_arenas{};
constinit size_t g_read_count = 0;

class OwnMemory final : public ByteSource {
 public:
  bool Copy(uint64_t address, void* to, size_t bytes) const override {
    const char* copy = address <= UINTPTR_MAX ? copier_.View(address, bytes) : nullptr;
    if (copy != nullptr) std::memcpy(to, copy, bytes);
    return copy != nullptr;
  }
  void SetAlive(AddressRange range) { copier_.SetAlive(range); }

 private:
  mutable KernelCopier copier_;
};

void NoteMicro(const LoadedObject& object) {
  Debug({NameOf(object), ": holds TFLite Micro"});
  micro::RecordRuntime(
      g_recorder.catalog,
      object.IsProgram() ? g_recorder.storage.Blob(g_recorder.header().program) : object.name());
  Store(g_has_micro, true);
  Store(g_monitor.are_large_frees_observed, true);
}

// Nearly every kernel needs frexp for its quantization, and few other programs do.
void SearchForMicro(const LoadedObject& object) {
  if (!Load(g_has_micro) && MayHoldRuntime(object) && object.Imports("frexp") &&
      HasText(object, kMicroText))
    NoteMicro(object);
}

// A program that links Micro statically may free its arena long before it exits.
void SearchProgramOnce() {
  const auto* program = reinterpret_cast<const void*>(g_monitor.program_code.begin);
  const bool is_likely = Load(g_recorder.header().runtimes_found) == 0 && !g_cpython.IsFound();
  g_monitor.objects.WithReadable(program, [&](LoadedObjects objects, bool /*is_all*/) {
    if (!Load(g_monitor.are_large_frees_observed)) return;
    const LoadedObject* object = ObjectAt(objects, program);
    if (is_likely && object != nullptr) SearchForMicro(*object);
    Store(g_monitor.are_large_frees_observed, Load(g_has_micro));
  });
}

std::optional<micro::Arena> ArenaIn(const OwnMemory& memory, AddressRange block) {
  std::string end(kSearchedEndBytes, '\0');
  std::vector<micro::Arena> arenas;
  if (memory.Copy(block.end - end.size(), end.data(), end.size()))
    micro::FindArenas(memory, block.end - end.size(), end, sizeof(void*), arenas);
  // What is left of an earlier arena at the same place may begin before this block.
  if (arenas.empty() || arenas.back().start < block.begin || arenas.back().end > block.end)
    return {};
  return arenas.back();
}

bool StartsWithModel(const OwnMemory& memory, AddressRange block) {
  std::array<char, kSearchedStartBytes> start{};
  return memory.Copy(block.begin, start.data(), start.size()) &&
         std::string_view(start.data(), start.size()).find("TFL3") != std::string_view::npos;
}

// An arena that will be seen again is recorded only if it can be explained now.
void ReadMicroArena(const OwnMemory& memory, const micro::Arena& arena, bool is_last_chance,
                    bool is_freed) {
  NoteActivity();
  const Lock lock(g_graphs.mutex());
  if (auto* known = std::ranges::find(g_read_arenas, arena); known != g_read_arenas.end()) {
    if (is_freed) *known = {};
    return;
  }
  if (!HasRoomFor(micro::BytesToRead(arena))) return;
  const MicroArena read = micro::ReadArena(memory, arena, {}, micro::BlobsOf(g_recorder.catalog));
  if (read.model_structure == 0 && !is_last_chance) return;
  micro::RecordArena(g_recorder.catalog, g_recorder.storage, read);
  if (!is_freed) g_read_arenas[g_read_count++ % g_read_arenas.size()] = arena;
}

void ReadArenasOfLargeBlocks(const OwnMemory& memory, bool is_last_chance) {
  uintptr_t from = 0;
  for (int blocks = 0; from != UINTPTR_MAX && blocks < kMostSearchedBlocks;) {
    const BlockMap::Found found = g_recorder.blocks.FindLargeBlock(from);
    from = found.address;
    if (found.block.account == 0) continue;
    ++blocks;
    ++from;
    const AddressRange block{found.address, found.address + static_cast<size_t>(found.block.bytes)};
    if (const auto arena = ArenaIn(memory, block))
      ReadMicroArena(memory, *arena, is_last_chance, false);
  }
}

}  // namespace

void LookForMicro(const LoadedObject& object) {
  if (object.FindSymbol(kMicroSymbol) != nullptr) {
    NoteMicro(object);
  } else if (object.IsProgram() && MayHoldRuntime(object) &&
             object.extent().size() <= kLargestProgramSearchedEarly) {
    Store(g_monitor.are_large_frees_observed, true);
  }
}

void ReadMicroBeforeFree(const void* block, size_t bytes) {
  if (!HasStarted() || !HasRoomFor(1)) return;
  if (!Load(g_has_micro)) SearchProgramOnce();
  if (!Load(g_has_micro)) return;
  const auto begin = reinterpret_cast<uintptr_t>(block);
  const AddressRange range{begin, begin + bytes};
  OwnMemory memory;
  if (bytes < kLeastProtectedBytes) memory.SetAlive(range);
  if (const auto arena = ArenaIn(memory, range)) {
    ReadMicroArena(memory, *arena, true, true);
  } else if (StartsWithModel(memory, range)) {
    ReadArenasOfLargeBlocks(memory, false);
  }
}

void ReadLiveMicroArenas(bool searches_text) {
  if (g_monitor.attach_mode != AttachMode::kAuto || !HasRoomFor(1)) return;
  if (searches_text && Load(g_recorder.header().runtimes_found) == 0) {
    g_monitor.objects.WithReadable(nullptr, [](LoadedObjects objects, bool /*is_all*/) {
      for (const LoadedObject& object : objects) SearchForMicro(object);
    });
  }
  if (Load(g_has_micro)) ReadArenasOfLargeBlocks(OwnMemory(), true);
}

}  // namespace tfmon
