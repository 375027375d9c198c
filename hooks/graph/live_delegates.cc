#include "hooks/graph/live_delegates.h"

#include <algorithm>
#include <map>

#include "hooks/graph/graph_registry.h"

namespace tfmon {
namespace {

// Under the registry's lock. Nothing announces a delegate's end, so a few are looked at each time
// that one is applied.
struct Delegates {
  std::map<const void*, Block> blocks;
  const void* last_looked_at = nullptr;
};
Delegates* g_delegates = nullptr;

void ForgetDeleted(Delegates& delegates) {
  constexpr size_t kMostLooks = 64;
  auto& blocks = delegates.blocks;
  auto next = blocks.upper_bound(delegates.last_looked_at);
  for (size_t looks = std::min(kMostLooks, blocks.size()); looks > 0; --looks) {
    if (next == blocks.end()) next = blocks.begin();
    const auto [address, block] = *next;
    const Block now = g_recorder.blocks.Peek(address);
    delegates.last_looked_at = address;
    next = now.account == block.account && now.bytes == block.bytes ? std::next(next)
                                                                    : blocks.erase(next);
  }
}

}  // namespace

void NoteDelegate(const void* delegate) {
  // It is a block of its own, or lies in the object that its first word points to.
  const auto* data = static_cast<const void* const*>(delegate);
  if (data == nullptr || !HasRoomFor(sizeof(Delegates))) return;
  const void* address = g_recorder.blocks.Peek(delegate).account != 0 ? delegate : *data;
  const Block block = address != nullptr ? g_recorder.blocks.Peek(address) : Block{};
  if (block.account == 0) return;
  const Lock lock(g_graphs.mutex());
  if (g_delegates == nullptr) g_delegates = new Delegates;
  ForgetDeleted(*g_delegates);
  g_delegates->blocks[address] = block;
  g_recorder.histories.SetDelegates(g_delegates->blocks.size());
}

}  // namespace tfmon
