#include "hooks/process/monitor.h"

#include <new>

namespace tfmon {

constinit Recorder g_recorder{};
constinit Monitor g_monitor{};

void NoteRoute(Route route) {
  Route& noted = g_recorder.header().route;
  if (Load(noted) < route) Store(noted, route);
}

void NoteUnknownLayout(Limitation failed_check) {
  g_recorder.storage.Note(failed_check);
  g_recorder.storage.Note(Limitation::kUnknownLayout);
}

bool HasRoomFor(size_t bytes) {
  // The private heap's reserve covers less than this many times over.
  constexpr size_t kLeastTriedBytes = 64 << 10;
  if (Load(g_monitor.is_short_of_memory)) return false;
  if (bytes < kLeastTriedBytes) return true;
  void* block = ::operator new(bytes, std::nothrow);
  const bool has_room = block != nullptr;
  ::operator delete(block);
  if (!has_room) g_recorder.storage.Note(Limitation::kTablesFull);
  return has_room;
}

}  // namespace tfmon
