#include "hooks/heap/huge_blocks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "buffer/os/page_map.h"
#include "buffer/os/scatter.h"
#include "hooks/heap/thread_state.h"

namespace tfmon {
namespace {

struct HugeBlock {
  const void* address = nullptr;
  Block block;
  std::optional<int64_t> untouched_bytes;  // As its account has it.
};

// The ledger's lock guards these.
constinit std::array<HugeBlock, 16> g_huge_blocks{};
constinit uint32_t g_followed_places = 0;  // A bit for each that has a block.
constinit uint32_t g_due_places = 0;

// One page at a scattered place in each of 16 equal parts stands for that part.
std::optional<int64_t> UntouchedBytesOf(const HugeBlock& huge) {
  constexpr uint64_t kProbes = 16;
  const NoCancellation no_cancellation;
  PageMap pages;
  const uint64_t part = huge.block.bytes / kProbes;
  uint64_t untouched = 0;
  for (uint64_t probe = 0; probe < kProbes; ++probe) {
    const auto at = static_cast<uintptr_t>(reinterpret_cast<uintptr_t>(huge.address) +
                                           probe * part + part * Scatter(probe + 1, 8) / 256);
    const std::optional<PageBytesByState> state = pages.Count({at, at + 1});
    if (!state) return std::nullopt;
    untouched += state->Present() + state->swapped == 0 ? 1 : 0;
  }
  return static_cast<int64_t>(huge.block.bytes * untouched / kProbes);
}

// A realloc or a munmap takes a block away unannounced.
bool IsStillThere(const HugeBlock& huge) {
  if (g_recorder.storage.account(huge.block.account).kind == AccountKind::kCallSite) {
    const Block now = g_recorder.blocks.Peek(huge.address);
    return now.account == huge.block.account && now.bytes == huge.block.bytes;
  }
  const Lock lock(g_monitor.mappings.mutex());
  const auto mapping = g_monitor.mappings.Find(reinterpret_cast<uintptr_t>(huge.address));
  return mapping && mapping->account == huge.block.account &&
         mapping->range.size() == huge.block.bytes;
}

// The latest probe of a block replaces the one before. `is_last` gives its place up.
void ProbePlace(size_t place, bool is_last) {
  const HugeBlock huge = [&] {
    const Lock lock(g_recorder.ledger);
    return g_huge_blocks[place];
  }();
  if (huge.address == nullptr) return;
  const bool is_there = IsStillThere(huge);
  const std::optional<int64_t> untouched = is_there ? UntouchedBytesOf(huge) : std::nullopt;
  const Lock lock(g_recorder.ledger);
  HugeBlock& known = g_huge_blocks[place];
  if (known.address != huge.address || known.block.account != huge.block.account) return;
  SiteState& site = g_recorder.storage.account(known.block.account).site;
  if (known.untouched_bytes && (untouched || !is_there)) {
    site.probed_bytes -= static_cast<int64_t>(known.block.bytes);
    site.untouched_bytes -= *known.untouched_bytes;
  }
  if (untouched) {
    site.probed_bytes += static_cast<int64_t>(known.block.bytes);
    site.untouched_bytes += *untouched;
    known.untouched_bytes = untouched;
  }
  if (is_there && !is_last) return;
  known = {};
  Store(g_followed_places, g_followed_places & ~(1U << place));
}

}  // namespace

// A site that keeps replacing its block has the first few followed, and then ever fewer.
void NoteHugeBlock(const void* address, Block block) {
  const Lock lock(g_recorder.ledger);
  const uint64_t frees = g_recorder.storage.account(block.account).counters.frees;
  if (frees != 0 && !std::has_single_bit(frees)) return;
  auto* place = std::ranges::find(g_huge_blocks, address, &HugeBlock::address);
  if (place == g_huge_blocks.end()) {
    place = std::ranges::min_element(g_huge_blocks, {},
                                     [](const HugeBlock& huge) { return huge.block.bytes; });
    if (place->block.bytes >= block.bytes) return;
  }
  *place = {address, block, std::nullopt};
  Store(g_followed_places, g_followed_places | 1U << (place - g_huge_blocks.begin()));
}

void ProbeBeforeFree(const void* address) {
  if (Load(g_followed_places) == 0) return;
  const size_t place = [&] {
    const Lock lock(g_recorder.ledger);
    return std::ranges::find(g_huge_blocks, address, &HugeBlock::address) - g_huge_blocks.begin();
  }();
  if (place < g_huge_blocks.size()) ProbePlace(place, true);
}

void ProbeAfterInvoke(uint64_t invokes) {
  constexpr uint64_t kFirstProbedInvoke = 8;
  if (Load(g_followed_places) == 0) return;
  uint32_t due = Load(g_due_places);
  if (invokes >= kFirstProbedInvoke && std::has_single_bit(invokes)) due = Load(g_followed_places);
  if (due == 0) return;
  Store(g_due_places, due & (due - 1));
  ProbePlace(std::countr_zero(due), false);
}

void ProbeHugeBlocks() {
  for (uint32_t places = Load(g_followed_places); places != 0; places &= places - 1)
    ProbePlace(std::countr_zero(places), false);
}

}  // namespace tfmon
