// Notices the objects that a thread loads. Most announce themselves through __gmon_start__. For the
// others, the loader's calloc of a link map is the sign, and the thread reads the map at its first
// allocation after the loader is done.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "hooks/attach/runtime_search.h"
#include "hooks/heap/thread_state.h"

namespace tfmon {

struct NewLinkMaps {
  std::array<const link_map*, 8> maps{};
  uint8_t count = 0;
};
TFMON_THREAD_LOCAL NewLinkMaps g_new_link_maps;

[[gnu::always_inline]] inline bool MayBeLinkMap(size_t count, size_t size, const void* site) {
  constexpr size_t kLeastLinkMapBytes = 100 * sizeof(void*);
  return size == 1 && count >= kLeastLinkMapBytes && g_monitor.loader_code.Contains(site);
}

inline void NoteLinkMap(ThreadState& thread, const void* block) {
  NewLinkMaps& loaded = g_new_link_maps;
  if (block == nullptr || IsInsideTfmon(thread) || loaded.count == loaded.maps.size()) return;
  loaded.maps[loaded.count++] = static_cast<const link_map*>(block);
  thread.recorder.Set(kLoadingObjects);
}

inline void ForgetLinkMaps(ThreadState& thread) {
  g_new_link_maps.count = 0;
  thread.recorder.Clear(kLoadingObjects);
}

// The loader is done when a call is not its own.
[[gnu::noinline]] inline void ReadLinkMapsIfLoaded(ThreadState& thread, const void* site) {
  if (IsInsideTfmon(thread) || !HasStarted() || g_monitor.loader_code.Contains(site)) return;
  const InsideTfmon inside(thread);
  const NewLinkMaps& loaded = g_new_link_maps;
  if (g_monitor.objects.TryAdd(std::span(loaded.maps).first(loaded.count), ExamineObject))
    ForgetLinkMaps(thread);
}

}  // namespace tfmon
