#include "shim/output/results.h"

#include <unistd.h>

#include <array>
#include <ctime>
#include <memory>
#include <new>
#include <utility>

#include "buffer/file/capture_file.h"
#include "buffer/ledger/ledger.h"
#include "buffer/os/kernel_copier.h"
#include "hooks/process/monitor.h"
#include "report/engine.h"
#include "shim/heap/private_heap.h"
#include "shim/output/messages.h"
#include "shim/output/process_tree.h"

namespace tfmon {
namespace {

class RecordingThreads final : public TableWriters {
 public:
  void WhileLocked(const std::function<void()>& read) override {
    const Lock catalog_lock(g_recorder.catalog.mutex());
    const Lock ledger_lock(g_recorder.ledger);
    TFMON_CHECK(AccountsAgree(g_recorder.storage));
    read();
  }

  // The locks and the frozen block map leave a thread that is in no scope one change at most: the
  // one that it has begun. A thread that is about to use TFLite waits for the results' lock, as the
  // first one to do so does.
  int WhileFrozen(const std::function<int(bool)>& move) override {
    const bool was_active = __atomic_exchange_n(&g_monitor.is_active, false, __ATOMIC_SEQ_CST);
    const Lock catalog_lock(g_recorder.catalog.mutex());
    const Lock ledger_lock(g_recorder.ledger);
    const Lock blocks_lock(g_recorder.blocks.mutex());
    g_recorder.blocks.SetFrozen(true);
    const Recorder::Others others = g_recorder.OtherThreads();
    const int error = was_active && others == Recorder::Others::kInScopes
                          ? EBUSY
                          : move(others != Recorder::Others::kNone);
    g_recorder.blocks.SetFrozen(false);
    if (was_active) Store(g_monitor.is_active, true, __ATOMIC_RELEASE);
    return error;
  }
};

// Decides which interpreters' ends write the logs. The first does, and so do the next few if they
// bring a new model or come seconds later. After those, the logs keep to a daily amount, since a
// service can build an interpreter for each request.
class LogPace {
 public:
  bool IsDue() const {
    return (Load(logs_) < kPromptLogs &&
            g_recorder.storage.Count(Table::kModels) > Load(models_)) ||
           MonotonicNanoseconds() >= Load(next_nanoseconds_);
  }

  void OnWritten(uint64_t start, uint64_t bytes) {
    constexpr uint64_t kLeastNanosecondsBetweenLogs = 5'000'000'000;
    constexpr uint64_t kCostFactor = 200;
    constexpr uint64_t kBytesADay = 3'000'000;
    const uint64_t end = MonotonicNanoseconds();
    Store(logs_, std::min(logs_ + 1, kPromptLogs));
    Store(models_, g_recorder.storage.Count(Table::kModels));
    Store(next_nanoseconds_,
          end + std::max({kLeastNanosecondsBetweenLogs, kCostFactor * (end - start),
                          logs_ < kPromptLogs ? 0 : NanosecondsToWaitAfter(bytes, kBytesADay)}));
  }

 private:
  static constexpr int kPromptLogs = 4;

  int logs_ = 0;
  uint64_t models_ = 0;
  uint64_t next_nanoseconds_ = 0;
};

struct Results {
  Settings settings;
  std::string program;
  RecordingThreads threads{};
  CaptureFile capture{g_recorder.storage,
                      threads,
                      {.output_folder = report::OutputFolderOf(settings.output),
                       .program = program,
                       .live_folder = settings.live_folder,
                       .kept_bytes = settings.kept_bytes}};
  bool has_started = false;
  bool has_warned_of_files = false;
  std::array<Fact*, 3> text_errors{};
  LogPace log_pace{};
  uint64_t text_bytes = 0;  // Of the latest logs, with what each file costs the disk.
  unsigned forks = 0;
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

// The capture's upkeep can do without what it has no memory for.
template <class Work>
void IfMemoryAllows(Work work) {
  try {
    const AllowBadAlloc allow_bad_alloc;
    work();
  } catch (const std::bad_alloc&) {
    return;
  }
}

void WarnOfCheckpoints() {
  CaptureFile& capture = g_results->capture;
  if (capture.checkpoint_error() == 0) return;
  WarnOfFiles("cannot write " + capture.files().PathOf(".tfmon"), capture.checkpoint_error(),
              "That file is missing or out of date.");
}

void OpenCapture(bool must_be_brief) {
  CaptureFile& capture = g_results->capture;
  if (const int error = capture.Open(must_be_brief); error != 0) {
    return WarnOfFiles(
        "cannot create files in " + capture.files().folder(), error,
        "There will be no log, only a summary at exit. Set TFMON_OUTPUT to a writable directory.");
  }
  WarnOfCheckpoints();
  if (capture.live_error() == 0) return;
  WarnOfFiles("cannot keep the live counts in " + g_results->settings.live_folder,
              capture.live_error(),
              "A kill will leave only the latest checkpoint, and 'tfmon pause' cannot work. Set "
              "TFMON_LIVE to a folder on a tmpfs, or to off.");
}

void SealCapture() {
  // A live file that has lost its name cannot grow, and that is worth no warning.
  __atomic_fetch_or(&g_results->announced, BitOf(Limitation::kFileIncomplete), __ATOMIC_RELAXED);
  CaptureFile& capture = g_results->capture;
  if (const int error = capture.Seal(); error != 0 && capture.Path().empty())
    WarnOfFiles("cannot write " + capture.files().PathOf(".tfmon"), error,
                "The log is all there is.");
}

bool WriteFiles(const report::Report& report) {
  constexpr uint64_t kFileOverheadBytes = 8 << 10;
  OutputFiles& files = g_results->capture.files();
  if (!files.IsClaimed()) return false;
  bool is_written = true;
  g_results->text_bytes = 0;
  const auto write = [&](const char* extension, const std::string& text, uint32_t kind) {
    g_results->text_bytes += text.size() + kFileOverheadBytes;
    const int error = files.Replace(extension, [&](const File& file) {
      const int lack_of_room = CheckRoom(file, text.size());
      return lack_of_room != 0 ? lack_of_room : file.Write(text.data(), text.size(), 0);
    });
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
  return is_written;
}

void SayLastLine(const report::Report& report, bool is_written) {
  const Settings& settings = g_results->settings;
  const char* extension = settings.writes_table  ? ".log"
                          : settings.writes_json ? ".json"
                          : settings.writes_csv  ? ".csv"
                                                 : nullptr;
  const std::string capture = g_results->capture.Path();
  std::string place = "not saved";
  if (is_written && extension != nullptr) {
    place = "see " + g_results->capture.files().PathOf(extension);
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
  g_results->capture.Restore();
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
    if (is_exiting) {
      SealCapture();
      SayLastLine(report, is_written);
    }
  } catch (const std::bad_alloc&) {
    WarnOfFiles("cannot make the log", ENOMEM, "Run tfmon report on the capture.");
    if (is_exiting) IfMemoryAllows(SealCapture);
  }

  g_results->log_pace.OnWritten(start, g_results->text_bytes);
  return is_written;
}

void StartCapture(bool must_be_brief) {
  // A fork has its parent's.
  for (Fact* fact : g_results->text_errors) {
    if (fact != nullptr) fact->value = {};
  }
  Header& header = g_recorder.header();
  if (!header.parent_pid.Get()) header.parent_pid.Set(getppid());
  // First, since the files may need the room.
  if (!must_be_brief) IfMemoryAllows([] { g_results->capture.Tidy(1); });
  OpenCapture(must_be_brief);
  Store(g_results->has_started, true, __ATOMIC_RELEASE);
}

}  // namespace

bool CanAcquireLocks() {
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

Mutex<LockRank::kResults>& ResultsMutex() { return g_mutex; }

void OpenResults(const Settings& settings, std::string program) {
  g_results = new Results{settings, std::move(program)};
}

bool JoinParentsRun() {
  const NoCancellation no_cancellation;
  const pid_t parent = getppid();
  g_recorder.header().parent_pid.Set(parent);
  const std::optional<RunIdentity> run = g_results->capture.RunOfProcess(parent);
  if (run) SetRun(g_recorder.header(), *run);
  return run.has_value();
}

void StartWritingResults() {
  const NoCancellation no_cancellation;
  const Lock lock(g_mutex);
  ReleaseMessages();
  if (g_results->has_started) return g_results->capture.Restore();
  StartCapture(g_results->capture.MayOpenInInvoke());
}

void StartWritingResultsQuietly() {
  const NoCancellation no_cancellation;
  const std::unique_lock lock(g_mutex, std::try_to_lock);
  if (!lock.owns_lock() || g_results->has_started) return;
  MuteMessages();
  StartCapture(true);
}

bool IsWritingResults() { return Load(g_results->has_started, __ATOMIC_ACQUIRE); }

bool HasFiles() { return g_recorder.storage.live_file().IsMapped() || IsWritingResults(); }

void TidyBeforeFork() {
  constexpr int kForksBetweenTidyings = 8;
  if (g_results == nullptr || !g_results->capture.MayOpenInInvoke()) return;
  const NoCancellation no_cancellation;
  const std::unique_lock lock(g_mutex, std::try_to_lock);
  if (lock.owns_lock() && ++g_results->forks % kForksBetweenTidyings == 0)
    IfMemoryAllows([] { g_results->capture.Tidy(kForksBetweenTidyings); });
}

void ForgetResultsInChild() {
  if (g_results == nullptr) return;
  HoldMessagesInChild();
  g_results->capture.DisownInChild();
  g_results->has_started = false;
  g_results->log_pace = {};
}

void PrepareResultsInChild() {
  if (g_results == nullptr) return;
  const NoCancellation no_cancellation;
  const Lock lock(g_mutex);
  g_results->capture.RestartInChild();
}

void WriteLogsSoon() {
  if (!IsWritingResults() || !g_results->log_pace.IsDue()) return;
  // A thread that finds another writing has nothing to add.
  const std::unique_lock lock(g_mutex, std::try_to_lock);
  if (lock.owns_lock() && g_results->log_pace.IsDue()) WriteLogs(false);
}

bool WriteLogsNow() {
  const NoCancellation no_cancellation;
  const Lock lock(g_mutex);
  if (!g_results->has_started) return false;
  const bool is_written = WriteLogs(false);
  g_results->capture.CheckpointNow();
  return is_written;
}

void WriteLogsAtExit() {
  if (!HasFiles()) return;
  const NoCancellation no_cancellation;
  const Lock lock(g_mutex);
  if (!g_results->has_started) return SealCapture();
  WriteLogs(true);
  IfMemoryAllows([] { g_results->capture.TidyAtEnd(); });
}

void SealAtAbruptEnd(Exit exit) {
  const NoCancellation no_cancellation;
  const std::unique_lock lock(g_mutex, std::try_to_lock);
  if (!lock.owns_lock() || !CanAcquireLocks()) return;
  // If the exec fails, the tables have to move into a new live file.
  if (exit == Exit::kExec && g_recorder.OtherThreads() == Recorder::Others::kInScopes) return;
  g_results->capture.Restore();
  g_results->capture.Seal();
  IfMemoryAllows([] { g_results->capture.TidyAtEnd(); });
}

void UnsealCapture() {
  if (!HasFiles()) return;
  const NoCancellation no_cancellation;
  const Lock lock(g_mutex);
  g_results->capture.Unseal();
}

bool DoesCheckpointWantStep() { return IsWritingResults() && g_results->capture.WantsPromptStep(); }

bool IsCheckpointFarBehind() { return g_results->capture.IsCheckpointFarBehind(); }

void KeepCaptureCurrent() {
  const NoCancellation no_cancellation;
  const std::unique_lock lock(g_mutex, std::try_to_lock);
  if (!lock.owns_lock()) return;
  g_results->capture.Step();
  WarnOfCheckpoints();
}

void PrepareToLoseAccess(std::optional<uid_t> user) {
  const NoCancellation no_cancellation;
  const Lock lock(g_mutex);
  Header& header = g_recorder.header();
  if (!header.parent_pid.Get()) header.parent_pid.Set(getppid());
  IfMemoryAllows([&] { g_results->capture.PrepareToLoseAccess(user); });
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
  if (!g_results->settings.has_event_settings || !g_recorder.events.HasFilled() ||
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
