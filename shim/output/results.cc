#include "shim/output/results.h"

#include <unistd.h>

#include <array>
#include <ctime>
#include <memory>
#include <new>
#include <utility>

#include "buffer/file/file_io.h"
#include "buffer/os/kernel_copier.h"
#include "hooks/process/monitor.h"
#include "report/engine.h"
#include "shim/heap/private_heap.h"
#include "shim/output/capture_home.h"
#include "shim/output/messages.h"
#include "shim/output/output_files.h"
#include "shim/output/process_tree.h"

namespace tfmon {
namespace {

constexpr int kPromptLogs = 4;
constexpr uint64_t kLeastNanosecondsBetweenLogs = 5'000'000'000;
constexpr uint64_t kNanosecondsBetweenFileChecks = 1'000'000'000;

struct Results {
  Settings settings;
  std::string program;
  OutputFiles files{settings.output, program};
  CaptureHome home{files};
  bool has_started = false;
  bool has_warned_of_files = false;
  bool is_ready_for_drop = false;
  std::array<Fact*, 3> text_errors{};
  int logs_written = 0;
  uint64_t next_check_nanoseconds = 0;
  uint64_t next_log_nanoseconds = 0;
  uint64_t announced = 0;  // Limitations.
  bool has_announced_full_buffer = false;
};

constinit Mutex<LockRank::kResults> g_mutex;
Results* g_results = nullptr;

// The first fault with files is the one that explains the rest.
void WarnOfFiles(const std::string& what, int error, const std::string& consequence) {
  if (std::exchange(g_results->has_warned_of_files, true)) return;
  Say(LogLevel::kWarning,
      report::ForTerminal(what) + ": " + DescribeError(error) + ". " + consequence);
}

void OpenCapture() {
  const OutputFiles& files = g_results->files;
  const int error = g_results->home.Open();
  if (error == 0) return;
  if (!files.IsClaimed()) {
    return WarnOfFiles(
        "cannot create files in " + files.directory(), error,
        "There will be no log, only a summary at exit. Set TFMON_OUTPUT to a writable directory.");
  }
  WarnOfFiles("cannot map " + files.PathOf(".tfmon"), error,
              "The capture stays in memory and is written with the log, so a kill will lose it.");
}

template <class Work>
void InFolder(Work work) {
  if (!g_results->files.IsInReach()) return;
  try {
    const AllowBadAlloc allow_bad_alloc;
    work(g_results->files.directory());
  } catch (const std::bad_alloc&) {
    return;
  }
}

// A signal handler's stack may be too small to seal another process's capture on.
void CompactExtendedFiles(bool may_be_in_handler = false) {
  InFolder([&](const std::string& folder) { report::CompactExtended(folder, may_be_in_handler); });
}

void RemoveOldResults(bool may_be_in_handler = false) {
  const std::optional<uint64_t> kept_bytes = g_results->settings.kept_bytes;
  if (!kept_bytes) return;
  InFolder([&](const std::string& folder) {
    const OutputFiles& files = g_results->files;
    const std::string capture = files.IsClaimed() ? files.PathOf(".tfmon") : "";
    report::KeepWithin(
        folder, {g_results->program, *kept_bytes, report::BaseName(capture), may_be_in_handler});
  });
}

void TidyAtEnd(bool may_be_in_handler) {
  if (Load(g_recorder.header().may_have_spares) != 0) CompactExtendedFiles(may_be_in_handler);
  RemoveOldResults(may_be_in_handler);
}

void SealCapture(bool has_ended) {
  // The mapped file cannot grow once it has been replaced, and that is worth no warning.
  if (has_ended)
    __atomic_fetch_or(&g_results->announced, BitOf(Limitation::kFileIncomplete), __ATOMIC_RELAXED);
  const int error = g_results->home.Seal(has_ended);
  if (error != 0 && g_results->home.Path().empty()) {
    WarnOfFiles("cannot write " + g_results->files.PathOf(".tfmon"), error,
                "The log is all there is.");
  }
}

bool WriteFiles(const report::Report& report) {
  OutputFiles& files = g_results->files;
  if (!files.IsClaimed()) return false;
  const bool has_ended = report.HasCleanedUp();
  // The sealed copy is about to give back most of the mapped file's disk.
  const uint64_t freed_bytes = has_ended ? g_recorder.storage.file_bytes() / 4 : 0;
  bool is_written = true;
  const auto write = [&](const char* extension, const std::string& text, uint32_t kind) {
    const int error = files.Replace(extension, text, freed_bytes);
    Fact*& noted = g_results->text_errors[kind];
    if (noted != nullptr) noted->value = {};
    if (error == 0) return;
    noted = g_recorder.catalog.FindFact(FactKey::kTextError, kind);
    if (noted != nullptr) noted->value.Set(error);
    is_written = false;
    WarnOfFiles("cannot write " + files.PathOf(extension), error,
                "That file is missing or out of date.");
  };
  const Settings& settings = g_results->settings;
  if (settings.writes_table) write(".log", report::RenderLog(report), 0);
  if (settings.writes_csv) write(".csv", report::RenderCsv(report), 1);
  if (settings.writes_json) write(".json", report::RenderJson(report), 2);
  SealCapture(has_ended);
  return is_written;
}

void SayLastLine(const report::Report& report, bool is_written) {
  const Settings& settings = g_results->settings;
  const char* extension = settings.writes_table  ? ".log"
                          : settings.writes_json ? ".json"
                          : settings.writes_csv  ? ".csv"
                                                 : nullptr;
  const std::string capture = g_results->home.Path();
  std::string place = "not saved";
  if (is_written && extension != nullptr) {
    place = "see " + g_results->files.PathOf(extension);
  } else if (!capture.empty()) {
    place = (is_written ? "see " : "no log; run tfmon report ") + capture;
  }
  Say(capture.empty() && settings.warns_if_unsaved ? LogLevel::kWarning : LogLevel::kInfo,
      report::RenderOneLine(report) + "; " + report::ForTerminal(place));
}

bool WriteLogs(bool is_exiting) {
  const NoCancellation no_cancellation;
  const uint64_t start = MonotonicNanoseconds();
  bool is_written = false;
  // First, since the logs go by the name that the capture then has.
  g_results->home.Restore();
  try {
    const AllowBadAlloc allow_bad_alloc;
    // The thread's stack may be tiny.
    const auto snapshot =
        std::make_unique<report::Snapshot>(g_recorder.storage, &g_recorder.ledger);
    snapshot->header.limitations &= ~BitOf(Limitation::kFileIncomplete);
    const auto facts = report::ReadFacts(*snapshot, true);
    // Removes the write errors that the previous attempt left.
    facts->write_errors = {};
    const auto analyzed = report::Analyze(std::move(*facts));
    const report::Report& report = *analyzed;
    is_written = WriteFiles(report);
    if (is_exiting) SayLastLine(report, is_written);
  } catch (const std::bad_alloc&) {
    WarnOfFiles("cannot make the log", ENOMEM, "Run tfmon report on the capture.");
  }

  const uint64_t end = MonotonicNanoseconds();
  Store(g_results->logs_written, g_results->logs_written + 1);
  Store(g_results->next_log_nanoseconds,
        end + std::max(kLeastNanosecondsBetweenLogs, 200 * (end - start)));
  return is_written;
}

// A signal handler can stop another thread inside tfmon for good, as crash handlers do, and _exit
// must not wait for that thread.
bool AreLocksInMotion() {
  constexpr long kPatienceNanoseconds = 20'000'000;
  constexpr long kSecond = 1'000'000'000;
  timespec limit{};
  clock_gettime(CLOCK_REALTIME, &limit);
  limit.tv_nsec += kPatienceNanoseconds;
  limit = {limit.tv_sec + limit.tv_nsec / kSecond, limit.tv_nsec % kSecond};
  const auto comes_free = [&](auto& mutex) {
    if (!mutex.try_lock_until(limit)) return false;
    mutex.unlock();
    return true;
  };
  return comes_free(g_recorder.catalog.mutex()) && comes_free(g_recorder.ledger) &&
         comes_free(g_recorder.blocks.mutex()) && comes_free(g_recorder.storage.mutex()) &&
         comes_free(g_private_heap.mutex());
}

bool IsLogDue() {
  return Load(g_results->logs_written) < kPromptLogs ||
         MonotonicNanoseconds() >= Load(g_results->next_log_nanoseconds);
}

}  // namespace

Mutex<LockRank::kResults>& ResultsMutex() { return g_mutex; }

void OpenResults(const Settings& settings, std::string program) {
  g_results = new Results{settings, std::move(program)};
}

void StartWritingResults() {
  const NoCancellation no_cancellation;
  const Lock lock(g_mutex);
  if (g_results->has_started) return g_results->home.Restore();
  ReleaseMessages();
  // A fork has its parent's.
  for (Fact* fact : g_results->text_errors) {
    if (fact != nullptr) fact->value = {};
  }
  JoinRun(g_recorder.header(), g_recorder.storage.HeaderOffset());
  // Before the capture takes its disk, which this may have to free.
  RemoveOldResults();
  OpenCapture();
  Store(g_results->has_started, true, __ATOMIC_RELEASE);
}

bool IsWritingResults() { return Load(g_results->has_started, __ATOMIC_ACQUIRE); }

void ForgetResultsInChild() {
  if (g_results == nullptr) return;
  HoldMessagesInChild();
  g_results->home.ForgetInChild();
  g_results->is_ready_for_drop = false;
  g_results->has_started = false;
  g_results->logs_written = 0;
}

void WriteLogsSoon() {
  if (!IsWritingResults() || !IsLogDue()) return;
  // A thread that finds another writing has nothing to add.
  const std::unique_lock lock(g_mutex, std::try_to_lock);
  if (lock.owns_lock() && IsLogDue()) WriteLogs(false);
}

bool WriteLogsNow() {
  const Lock lock(g_mutex);
  return g_results->has_started && WriteLogs(false);
}

void WriteLogsAtExit() {
  const NoCancellation no_cancellation;
  const Lock lock(g_mutex);
  if (!g_results->has_started) return;
  WriteLogs(true);
  TidyAtEnd(false);
}

void SealAtAbruptEnd(Exit exit) {
  const NoCancellation no_cancellation;
  const std::unique_lock lock(g_mutex, std::try_to_lock);
  if (!lock.owns_lock() || !g_results->has_started || !AreLocksInMotion()) return;
  // If the exec fails, the capture has to move into a new file.
  if (exit == Exit::kExec && g_recorder.OtherThreads() == Recorder::Others::kInScopes) return;
  g_results->home.Seal(true);
  TidyAtEnd(true);
}

void UnsealCapture() {
  const NoCancellation no_cancellation;
  const Lock lock(g_mutex);
  g_results->home.Unseal();
}

void KeepCaptureInPlace() {
  const uint64_t now = MonotonicNanoseconds();
  const bool is_newly_incomplete =
      (Load(g_recorder.header().limitations) & ~Load(g_results->announced) &
       BitOf(Limitation::kFileIncomplete)) != 0;
  if (now < Load(g_results->next_check_nanoseconds) && !is_newly_incomplete) return;
  const NoCancellation no_cancellation;
  const std::unique_lock lock(g_mutex, std::try_to_lock);
  if (!lock.owns_lock()) return;
  Store(g_results->next_check_nanoseconds, now + kNanosecondsBetweenFileChecks);
  g_results->home.Restore();
}

void PrepareToLoseAccess(std::optional<uid_t> user) {
  const NoCancellation no_cancellation;
  const Lock lock(g_mutex);
  if (g_results->is_ready_for_drop) return;
  // It can then make its files when it needs them, and they are its own.
  if (!g_results->has_started && user && g_results->files.IsWritableBy(*user)) return;
  g_results->is_ready_for_drop = true;
  CompactExtendedFiles();
  if (g_results->has_started) {
    g_results->home.Restore();
    g_recorder.storage.ExtendFileAhead();
  } else if (g_results->home.MakeSpare()) {
    RemoveOldResults();
    TellAncestorsOfSpare(g_recorder.storage.HeaderOffset());
  }
}

void AnnounceTrouble() {
  if (KernelCopier::WasRefused()) g_recorder.storage.Note(Limitation::kCopiesRefused);
  if (!IsWritingResults()) return;
  const uint64_t noted = Load(g_recorder.header().limitations);
  const uint64_t fresh = noted & ~__atomic_fetch_or(&g_results->announced, noted, __ATOMIC_RELAXED);
  using enum Limitation;
  for (const Limitation limitation :
       {kUnknownLayout,    kPatchRefused,    kMallocUnseen,         kNewUnseen,
        kBlockMapFull,     kTablesFull,      kTooManyKernels,       kFileIncomplete,
        kMappingsFull,     kDeepBinding,     kContextNotFound,      kTensorsNotFound,
        kNodesNotFound,    kInputsNotFound,  kPlanNotFound,         kSubgraphsNotFound,
        kSubgraphUnlisted, kTooManyRuntimes, kControlFlowIntegrity, kCopiesRefused}) {
    if ((fresh & BitOf(limitation)) != 0) {
      Say(LogLevel::kWarning, std::string(report::TextOf(limitation)));
    }
  }
  if (!g_recorder.events.HasFilled() ||
      __atomic_exchange_n(&g_results->has_announced_full_buffer, true, __ATOMIC_RELAXED)) {
    return;
  }
  const Settings& settings = g_results->settings;
  const char* action = settings.when_full == WhenFull::kOverwrite ? "overwriting the oldest"
                       : settings.when_full == WhenFull::kDrop    ? "dropping the newest"
                                                                  : "doubling it";
  Say(LogLevel::kWarning,
      "the event buffer is full at " +
          report::FormatCountOf(static_cast<int64_t>(settings.buffer_events), "event") + "; " +
          action + ". Counts stay exact. TFMON_BUFFER_EVENTS sets its size.");
}

}  // namespace tfmon
