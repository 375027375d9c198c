// The library's start. Counting begins earlier, at the first allocation: see real_allocator.h.
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "hooks/attach/observer.h"
#include "hooks/attach/runtime_search.h"
#include "hooks/attach/symbol_binding.h"
#include "hooks/heap/huge_blocks.h"
#include "hooks/heap/thread_state.h"
#include "shim/alloc/applied_allocator.h"
#include "shim/alloc/early_calls.h"
#include "shim/alloc/mimalloc.h"
#include "shim/alloc/mmap_family.h"
#include "shim/alloc/operator_new.h"
#include "shim/alloc/real_allocator.h"
#include "shim/alloc/runtime_imports.h"
#include "shim/alloc/sanitizers.h"
#include "shim/output/messages.h"
#include "shim/output/process_tree.h"
#include "shim/output/results.h"
#include "shim/output/settings.h"
#include "shim/process/abrupt_ends.h"
#include "shim/process/privileges.h"
#include "shim/process/process_exit.h"
#include "shim/process/spawn.h"
#include "shim/rss/advice_facts.h"
#include "shim/rss/sampler.h"

namespace tfmon {
namespace {

void OnFirstActivity() {
  StartWritingResults();
  Store(g_monitor.is_active, true, __ATOMIC_RELEASE);
}

bool Dump() {
  ProbeHugeBlocks();
  g_sampler.OnMoment(Moment::kRequested);
  return WriteLogsNow();
}

// Returns the name of the host's allocator.
std::string ChooseAllocator(const Settings& settings, bool sees_malloc, LoadedObjects objects) {
  const LoadedObject* other =
      ObjectAt(objects, reinterpret_cast<void*>(g_monitor.allocator_code.begin));
  std::string next(other != nullptr ? other->FileName() : "glibc");
  g_monitor.is_on_glibc_heap = sees_malloc && g_monitor.is_next_glibc;
  if (!settings.runs_host_on_mimalloc || next.find("mimalloc") != std::string::npos) return next;
  if (!g_monitor.is_on_glibc_heap) {
    Say(LogLevel::kWarning,
        "TFMON_ALLOCATOR=mimalloc is ignored: the program has an allocator of its own");
  } else if (RunHostOnMimalloc(objects)) {
    g_monitor.is_on_glibc_heap = false;
    return "mimalloc";
  } else {
    Say(LogLevel::kWarning,
        "mimalloc is not installed (libmimalloc.so.2 or .3) or cannot be used, so the program "
        "stays on its own allocator");
  }
  return next;
}

void ApplySettings(const Settings& settings) {
  Storage& storage = g_recorder.storage;
  Header& header = g_recorder.header();
  g_monitor.attach_mode = settings.attach;
  g_monitor.is_trial = settings.is_trial;
  if (settings.attach == AttachMode::kOff) storage.Note(Limitation::kAttachOff);
  if (settings.attach == AttachMode::kHooks) storage.Note(Limitation::kHooksOnly);
  header.event_min_bytes = g_recorder.event_min_bytes = settings.event_min_bytes;
  header.when_full = settings.when_full;
  if (!g_recorder.events.Open(storage, g_recorder.clock, settings.buffer_events,
                              settings.when_full) &&
      settings.buffer_events != 0) {
    Say(LogLevel::kWarning,
        "no memory for TFMON_BUFFER_EVENTS events, so there is no timeline. Counts stay exact.");
  }
  if (settings.stack_min_bytes) {
    g_monitor.stack_min_bytes = *settings.stack_min_bytes;
    header.stack_min_bytes = static_cast<int64_t>(*settings.stack_min_bytes);
    Store(g_monitor.takes_stacks, true, __ATOMIC_RELEASE);
  }
  if (settings.samples_sites) g_recorder.sampler.Start(header.clock_start.ticks);
  g_recorder.catalog.FindFact(FactKey::kSamplesSites)->value.Set(settings.samples_sites ? 1 : 0);
  if (!settings.label.empty()) {
    const BlobId label = g_recorder.catalog.InternName(settings.label);
    g_recorder.catalog.FindFact(FactKey::kLabel)->value.Set(label);
  }
  if (settings.starts_paused) SetProcessPaused(header, true);
  g_recorder.AllowQuickPaths(settings.stack_min_bytes.value_or(UINT64_MAX));
}

std::string ShellWordOf(std::string_view word) {
  const auto is_plain = [](char letter) {
    return (letter >= '+' && letter <= ':') || (letter >= '@' && letter <= 'Z') ||
           (letter >= 'a' && letter <= 'z') || letter == '_' || letter == '=';
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word.substr(0, Catalog::kMaxNameBytes))
    quoted += letter == '\'' ? std::string_view("'\\''") : std::string_view(&letter, 1);
  return quoted + '\'';
}

// It is empty if a shell would read the plain command line back as it was.
std::string QuotedCommandOf(std::span<char* const> words) {
  std::string quoted;
  bool has_quotes = false;
  for (const char* word : words) {
    quoted.append(quoted.empty() ? "" : " ").append(ShellWordOf(word));
    has_quotes = has_quotes || quoted.ends_with('\'');
    if (quoted.size() > Catalog::kMaxNameBytes) return "";
  }
  return has_quotes ? quoted : "";
}

std::string CommandLineOf(int argument_count, char** arguments) {
  std::string command_line;
  for (int index = 0; index < argument_count && command_line.size() < Catalog::kMaxNameBytes;
       ++index) {
    command_line += index != 0 ? " " : "";
    command_line += std::string_view(arguments[index]).substr(0, Catalog::kMaxNameBytes);
  }
  return command_line;
}

void Listen(const Settings& settings) {
  Listener& listener = g_monitor.listener;
  listener.on_first_activity = OnFirstActivity;
  listener.on_moment = [](Moment moment) { g_sampler.OnMoment(moment); };
  listener.on_mapping_change = [](size_t bytes) { g_sampler.OnMappingChange(bytes); };
  listener.on_shared_mapping = [](size_t bytes, int file) {
    g_sampler.OnSharedMapping(bytes, file);
  };
  listener.on_interpreter_end = WriteLogsSoon;
  listener.on_dump = Dump;
  listener.on_call_after_exit = UnsealCapture;
  listener.on_trouble = AnnounceTrouble;
  ObserveHeap();
  if (settings.log_level <= LogLevel::kDebug) listener.on_debug = SayDebug;
}

// The kernel maps nothing within 1 MiB below the main stack, at whose top the arguments lie.
void MeasureStacks(ThreadState& thread, char** arguments, LoadedObjects objects) {
  constexpr uintptr_t kStackGapBytes = 1 << 20;
  const auto top = reinterpret_cast<uintptr_t>(arguments);
  if (top - TFMON_FRAME() < kStackGapBytes) thread.own_stack = {top - kStackGapBytes, top};
  for (const LoadedObject& object : objects) {
    for (const LoadedObject::Segment& segment : object.segments()) {
      if (segment.p_type == PT_TLS) g_monitor.static_tls_bytes += segment.p_memsz + segment.p_align;
    }
  }
}

// Says why nothing is recorded.
void StandAside() {
  ReleaseMessages();
  Say(LogLevel::kWarning, g_only_forwards
                              ? "the program is built with a sanitizer, which has an allocator of "
                                "its own, so nothing is recorded. Run a build without -fsanitize."
                              : "no memory to start with, so nothing is recorded");
}

// With TFMON_RECORD=off. The first allocation may have come before the environment was there.
[[gnu::cold]] void StartWithoutRecording(const ParsedSettings& parsed, LoadedObjects objects) {
  if (IsRecording()) g_recorder.blocks.Abandon();
  g_only_forwards = true;
  ReleaseMessages();
  for (const std::string& warning : parsed.warnings) Say(LogLevel::kWarning, warning);
  if (parsed.settings.applied_keys != 0) StartApplying(parsed.settings, objects);
}

// What the constructor has learnt, and the tables are to be told. The program may change its name
// and its arguments before that.
struct Beginning {
  Settings settings;
  std::vector<LoadedObject> objects;
  std::string program;
  std::string command_line;
  std::string quoted_command;
  std::string allocator;
  bool sees_malloc = true;
};
Beginning* g_beginning = nullptr;

// This takes no lock of the loader's or the C library's, since it may run inside any call.
void FillTables() {
  const std::unique_ptr<Beginning> beginning(std::exchange(g_beginning, nullptr));
  Header& header = g_recorder.header();
  if (!beginning->sees_malloc) g_recorder.storage.Note(Limitation::kMallocUnseen);
  header.pid = getpid();
  header.program = g_recorder.catalog.InternName(beginning->program);
  header.command_line = g_recorder.catalog.InternName(beginning->command_line);
  if (!beginning->quoted_command.empty()) {
    const BlobId quoted = g_recorder.catalog.InternName(beginning->quoted_command);
    g_recorder.catalog.FindFact(FactKey::kQuotedCommand)->value.Set(quoted);
  }
  header.host_allocator = g_recorder.catalog.InternName(beginning->allocator);
  ApplySettings(beginning->settings);
  g_monitor.objects.AddAtStart(beginning->objects, ExamineObject);
  g_recorder.clock.Calibrate(header);
  const PlaceInRun place = JoinRun(header);
  if (place == PlaceInRun::kRoot || (place == PlaceInRun::kUntold && !JoinParentsRun()))
    StartWritingResults();
  Store(g_monitor.has_started, true, __ATOMIC_RELEASE);
}

bool FinishStart() {
  if (IsInsideTfmon(g_thread)) return false;
  const InsideTfmon inside(g_thread);
  if (!OpenPutOffTables()) return false;
  Store(g_monitor.listener.finish_start, nullptr);
  FillTables();
  return true;
}

// Some settings change how the first blocks are counted, and some hosts hide the block by which a
// runtime would be noticed.
bool NeedsTablesAtOnce(const Settings& settings, bool sees_malloc) {
  return !sees_malloc || MayHideBlocks() || settings.runs_host_on_mimalloc ||
         settings.starts_paused || settings.stack_min_bytes || settings.applied_keys != 0 ||
         settings.log_level <= LogLevel::kDebug;
}

[[gnu::constructor]] void Start(int argument_count, char** arguments, char** /*environment*/) {
  ThreadState& thread = g_thread;
  RestoreNameAfterAsansCheck();
  EnsureRecorderOpen();
  const InsideTfmon inside(thread);
  std::vector<LoadedObject> objects = ListObjectsAtStart();
  SettleOperatorNew(objects);
  FindNextMappingFunctions();
  FindNextEndingFunctions();
  FindNextSpawningFunctions();
  FindNextPrivilegeFunctions();
  // Whoever started a set-user-id program must not steer what it writes, or where.
  const ParsedSettings parsed = ParseSettings(getauxval(AT_SECURE) != 0 ? nullptr : environ);
  OpenMessages(parsed.settings.log_level);
  MeasureStacks(thread, arguments, objects);
  if (!parsed.settings.records) return StartWithoutRecording(parsed, objects);
  if (!IsRecording() && !AreTablesPutOff()) return StandAside();
  Listen(parsed.settings);
  for (const std::string& warning : parsed.warnings) Say(LogLevel::kWarning, warning);
  const bool sees_malloc = SeesProgramsMalloc();
  g_monitor.is_malloc_wrapped = IsMallocWrapped(objects);
  g_monitor.is_new_replaced = IsNewReplaced(objects);
  g_import_redirects.Configure(RuntimeImports(objects));
  g_monitor.program_code = objects.front().extent();
  if (const LoadedObject* loader = ObjectAt(objects, reinterpret_cast<void*>(_r_debug.r_brk)))
    g_monitor.loader_code = loader->extent();
  if (NeedsTablesAtOnce(parsed.settings, sees_malloc) && !OpenPutOffTables()) return StandAside();
  std::string allocator = ChooseAllocator(parsed.settings, sees_malloc, objects);
  if (parsed.settings.runs_host_on_mimalloc) objects = ListObjectsAtStart();
  if (parsed.settings.applied_keys != 0) StartApplying(parsed.settings, objects);
  OpenResults(parsed.settings, program_invocation_short_name);
  RememberCacheFolders();
  RememberToldRun();
  g_beginning = new Beginning{parsed.settings,
                              std::move(objects),
                              program_invocation_short_name,
                              CommandLineOf(argument_count, arguments),
                              QuotedCommandOf({arguments, static_cast<size_t>(argument_count)}),
                              std::move(allocator),
                              sees_malloc};
  if (AreTablesPutOff()) {
    g_monitor.listener.finish_start = FinishStart;
  } else {
    FillTables();
  }
  WatchExit();
}

}  // namespace
}  // namespace tfmon
