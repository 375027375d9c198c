// The process's one recorder, and what the shim has told this folder. Both start as all zeros.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "buffer/format/applied.h"
#include "buffer/record/mapping_table.h"
#include "buffer/record/measures.h"
#include "buffer/record/recorder.h"
#include "hooks/elf/object_table.h"
#include "hooks/process/attach_mode.h"

namespace tfmon {

// The shim's side. Each is called inside tfmon, and with no lock held unless it says so.
struct Listener {
  bool (*finish_start)();  // Set while a descendant has put its tables off. It may be called
                           // outside tfmon.
  void (*on_first_activity)();
  void (*on_moment)(Moment moment);
  // These two may run in a signal handler. The first follows an anonymous mapping, and precedes its
  // removal. For the second, `file` is -1 if there is none.
  void (*on_mapping_change)(size_t bytes);
  void (*on_shared_mapping)(size_t bytes, int file);
  void (*on_interpreter_end)();
  bool (*on_dump)();
  void (*on_trouble)();  // A limitation has been noted, and should be said now.
  void (*on_obstacle)(Obstacle obstacle, int error);  // Set only with TFMON_APPLY.
  void (*on_thread_start)();
  void (*on_call_after_exit)();
  void (*on_debug)(std::initializer_list<std::string_view> words);  // Null unless it is wanted.
};

struct Monitor {
  Listener listener;

  AttachMode attach_mode;
  bool has_started;               // The settings are in force and the listener is set.
  bool is_active;                 // The process has used TFLite or tfmon.h.
  bool is_short_of_memory;        // The private heap is on its reserve: start nothing new.
  bool is_malloc_wrapped;         // Some of the host's calls reach another function before tfmon's.
  bool is_new_replaced;           // The host's operator new may not be a plain call of malloc.
  bool is_next_glibc;             // The next malloc in link order.
  bool is_on_glibc_heap;          // The host's blocks are glibc's.
  bool are_large_frees_observed;  // TFLite Micro is loaded, or may be in the program.
  bool takes_stacks;
  bool has_paused_a_thread;  // Through PauseHeapMonitoring.
  bool is_trial;             // Invokes are timed, and their outputs hashed.
  ApplyKeys applied_keys;
  uint64_t stack_min_bytes;
  size_t static_tls_bytes;    // Of the objects that the process started with.
  int64_t next_growth_bytes;  // A peak above this is worth a look.
  AddressRange own_code;
  AddressRange program_code;
  AddressRange loader_code;
  AddressRange libc_code;
  AddressRange allocator_code;  // Of a malloc other than glibc's, which calls mmap by name.
  const void* first_finalize;   // The __cxa_finalize that comes first in link order.
  MappingTable mappings;
  ObjectTable objects;
};

[[gnu::visibility("hidden")]] extern constinit Recorder g_recorder;
[[gnu::visibility("hidden")]] extern constinit Monitor g_monitor;
[[gnu::visibility("hidden")]] inline constinit Measures g_measures;

// False before the first allocation, and for good when tfmon had to give up.
inline bool IsRecording() { return g_recorder.blocks.IsOpen(); }
// Whoever asks this needs the tables, so a descendant that has put them off gets them now.
inline bool HasStarted() {
  if (IsRecording() && Load(g_monitor.has_started, __ATOMIC_ACQUIRE)) [[likely]]
    return true;
  const auto finish_start = Load(g_monitor.listener.finish_start);
  return finish_start != nullptr && finish_start();
}

// Call it before the first owner is touched: the capture may move into its file.
inline void NoteActivity() {
  if (!Load(g_monitor.is_active, __ATOMIC_ACQUIRE)) g_monitor.listener.on_first_activity();
}

// After a change of the totals, inside tfmon and with no lock held.
[[gnu::always_inline]] inline void NoteGrowth() {
  const int64_t peak_bytes = Load(g_recorder.header().totals.all.peak_bytes);
  if (peak_bytes <= Load(g_monitor.next_growth_bytes) || !HasStarted()) return;
  // The look moves it further, if it is taken.
  Store(g_monitor.next_growth_bytes, peak_bytes + (1 << 20));
  g_monitor.listener.on_moment(Moment::kGrowth);
}

// The objects that a runtime makes may then not be the blocks that tfmon sees.
inline bool MayHideBlocks() { return g_monitor.is_malloc_wrapped || g_monitor.is_new_replaced; }

void NoteRoute(Route route);
void NoteUnknownLayout(Limitation failed_check);

// A line for TFMON_LOG_LEVEL=debug. Any lock may be held.
inline void Debug(std::initializer_list<std::string_view> words) {
  if (g_monitor.listener.on_debug != nullptr) g_monitor.listener.on_debug(words);
}

// Before work that takes this much of the private heap: most code here cannot handle a refusal.
bool HasRoomFor(size_t bytes);

}  // namespace tfmon
