#include "hooks/apply/large_blocks.h"

#include <sys/mman.h>

#include <iterator>

#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

// The kernel allows a process 65,530 mappings by default, and a block can take two.
constexpr size_t kMostLargeBlocks = 8192;
// XNNPACK's kernels read a little past a block, where a heap has more pages.
constexpr size_t kSlackBytes = 256;

bool Remember(void* address, const LargeBlock& block) {
  const Lock lock(g_applied_mutex);
  if (g_large_blocks->entries().size() >= kMostLargeBlocks || !HasRoomFor(sizeof block))
    return false;
  g_large_blocks->Add(reinterpret_cast<uintptr_t>(address), block);
  return true;
}

}  // namespace

void OpenLargeBlocks() { g_large_blocks = new AddressTable<LargeBlock>; }

void* MapBlock(size_t bytes, uint64_t load) {
  if (bytes > PTRDIFF_MAX) return nullptr;
  const size_t mapped_bytes = RoundUpToPages(bytes + kSlackBytes);
  void* block =
      SystemMap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  if (Remember(block, {mapped_bytes, load})) return block;
  SystemUnmap(block, mapped_bytes);
  return nullptr;
}

// A block in one of glibc's heaps ends one word past an aligned address, and so never with a page.
void NoteIfMappedSingly(void* block, size_t usable_bytes) {
  if ((reinterpret_cast<uintptr_t>(block) + usable_bytes) % PageBytes() == 0)
    Remember(block, {usable_bytes});
}

bool ReleaseBlock(void* block) {
  LargeBlock released;
  {
    const Lock lock(g_applied_mutex);
    const auto address = reinterpret_cast<uintptr_t>(block);
    if (const LargeBlock* known = g_large_blocks->Find(address)) released = *known;
    g_large_blocks->Remove(address);
  }
  if (released.load != 0) SystemUnmap(block, released.bytes);
  return released.load != 0;
}

size_t BytesOfBackableBlock(const void* block) {
  const Lock lock(g_applied_mutex);
  const LargeBlock* known = g_large_blocks->Find(reinterpret_cast<uintptr_t>(block));
  return known != nullptr && (known->load != 0 || known->has_file_pages) ? known->bytes : 0;
}

AddressRange ServedPages(const void* block, uint64_t load) {
  const Lock lock(g_applied_mutex);
  const auto address = reinterpret_cast<uintptr_t>(block);
  const LargeBlock* known = g_large_blocks->Find(address);
  return {address, address + (known != nullptr && known->load == load ? known->bytes : 0)};
}

std::vector<AddressRange> ServedFor(uint64_t load) {
  std::vector<AddressRange> blocks;
  const Lock lock(g_applied_mutex);
  for (const auto& [address, block] : g_large_blocks->entries()) {
    if (block.load == load) blocks.push_back({address, address + block.bytes});
  }
  return blocks;
}

bool ClaimPartOfSingleMapping(AddressRange range) {
  const Lock lock(g_applied_mutex);
  const auto after = g_large_blocks->entries().upper_bound(range.begin);
  if (after == g_large_blocks->entries().begin()) return false;
  const auto& [address, block] = *std::prev(after);
  if (block.load != 0 || range.end - address > block.bytes) return false;
  g_large_blocks->Add(address, {.bytes = block.bytes, .has_file_pages = true});
  return true;
}

}  // namespace tfmon
