// The target is listed and its heap walked first. A child then reads the interpreters and writes
// the capture, because that follows pointers which a change or damage can make wrong.
#include "hooks/inspect/snapshot.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <memory>

#include "hooks/inspect/capture.h"
#include "hooks/inspect/heap/breakdown.h"
#include "hooks/inspect/heap/heap_walk.h"
#include "hooks/inspect/micro_arenas.h"
#include "hooks/inspect/runtime/interpreters.h"
#include "hooks/inspect/runtime/mirror.h"
#include "hooks/inspect/target/core.h"
#include "hooks/inspect/target/process.h"
#include "hooks/process/monitor.h"

namespace tfmon::inspect {
namespace {

// A process that changes under a snapshot is read this many times in all.
constexpr int kMostAttempts = 3;
// After this many subgraphs have each ended a child, none is read.
constexpr int kMostUnreadableSubgraphs = 8;

// What a child tells its parent, in a page that they share.
struct ChildReport {
  enum class State : uint8_t { kReading, kChanged, kFinished };

  volatile uint64_t subject = 0;  // See ReadInterpreters.
  State state = State::kReading;
  int write_error = 0;
};

std::string AllocatorOf(const Target& target, bool is_glibcs) {
  for (const TargetRegion& region : target.regions()) {
    const std::string_view file = std::string_view(region.name).substr(region.name.rfind('/') + 1);
    for (const std::string name : {"jemalloc", "tcmalloc", "mimalloc"}) {
      if (!is_glibcs && file.starts_with("lib" + name)) return name;
    }
  }
  return is_glibcs ? "glibc" : "unknown";
}

// One reading of a target.
class Attempt {
 public:
  Attempt(const Target& target, const ModelFile& micro_model, const ShowProgress& show_progress)
      : target_(target),
        micro_model_(micro_model),
        heap_(target),
        candidates_(target),
        reads_runtime_(Mirror::CanMirror(target)) {
    lacks_interpreters_ = !reads_runtime_;
    if (target.identity().word_bytes != sizeof(uint64_t)) return;
    const auto search = [&](uint64_t address, std::span<const uint64_t> words) {
      candidates_.Search(address, words);
    };
    walk_ = WalkHeap(target, heap_, search, show_progress);
    target.CheckPresent();
  }

  // Returns false if the target has changed, so that another attempt may do better.
  bool Write(const std::string& output, bool is_last) {
    if (walk_.is_broken && !is_last) return false;
    for (int failures = 1;; ++failures) {
      const ChildReport report = WriteInChild(output, is_last);
      if (report.write_error != 0)
        throw TargetError("cannot write " + output + ": " + DescribeError(report.write_error));
      if (report.state == ChildReport::State::kFinished) return true;
      target_.CheckPresent();
      if (!is_last) return false;
      if (!reads_runtime_)
        throw TargetError("the snapshot failed, as it would without enough memory");
      lacks_interpreters_ = true;
      reads_runtime_ = candidates_.addresses().erase(uint64_t{report.subject}) != 0 &&
                       failures < kMostUnreadableSubgraphs;
    }
  }

 private:
  ChildReport WriteInChild(const std::string& output, bool is_last) {
    void* page = mmap(nullptr, sizeof(ChildReport), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) throw TargetError("there is no memory for a snapshot");
    ChildReport& shared = *new (page) ChildReport;
    const pid_t child = fork();
    if (child == 0) {
      RunChild(output, is_last, shared);
      _exit(0);
    }
    const int error = errno;
    while (child > 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    }
    const ChildReport report{shared.subject, shared.state, shared.write_error};
    munmap(page, sizeof(ChildReport));
    if (child < 0)
      throw TargetError(std::string("cannot start a process: ") + std::strerror(error));
    return report;
  }

  void RunChild(const std::string& output, bool is_last, ChildReport& report) noexcept {
    // Damaged tables can send a reader round in circles, or make it give up without a word.
    constexpr rlim_t kMostSeconds = 120;
    const rlimit time_limit{kMostSeconds, kMostSeconds};
    setrlimit(RLIMIT_CPU, &time_limit);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::set_terminate([] { _exit(Mirror::kUnreadableStatus); });
    for (const int signal : {SIGABRT, SIGFPE})
      std::signal(signal, [](int) { _exit(Mirror::kUnreadableStatus); });

    BeginCapture(target_);
    Claims claims;
    InterpretersOutcome runtime;
    if (reads_runtime_)
      runtime = ReadInterpreters(target_, heap_, candidates_.addresses(), claims, report.subject);
    if (runtime.has_changed && !is_last) {
      report.state = ChildReport::State::kChanged;
      return;
    }
    RecordMicroArenas(target_, heap_, micro_model_);
    RecordMemory(claims, runtime);
    target_.CheckPresent();
    report.write_error = WriteCapture(output);
    report.state = ChildReport::State::kFinished;
  }

  void RecordMemory(const Claims& claims, const InterpretersOutcome& runtime) const {
    using enum Part;
    const Storage& storage = g_recorder.storage;
    // Where the walk has broken off, glibc's own blocks are not known to be that.
    const bool is_glibcs = walk_.has_arena && (!runtime.has_other_allocator || walk_.is_broken) &&
                           AllocatorOf(target_, false) == "unknown";
    storage.header->host_allocator = g_recorder.catalog.InternName(AllocatorOf(target_, is_glibcs));
    if (!is_glibcs) storage.Note(Limitation::kHeapUnknown);
    if (walk_.is_broken || walk_.lacks_free_chunks) storage.Note(Limitation::kHeapChanged);
    if (lacks_interpreters_ || runtime.has_changed) storage.Note(Limitation::kInterpretersUnread);

    const HeapIndex no_heap(target_);
    const HeapIndex& heap = is_glibcs ? heap_ : no_heap;
    const Breakdown breakdown = BreakDown(target_, heap, claims, is_glibcs && !walk_.is_broken);
    int64_t unknown = BitOf(kKernelState) | BitOf(kRuntime);
    if (!is_glibcs)
      unknown |= BitOf(kApplicationHeap) | BitOf(kAllocatorFree) | BitOf(kAllocatorOverhead) |
                 BitOf(kOtherAnonymous);
    if (runtime.has_unread_delegate || storage.HasNoted(Limitation::kInterpretersUnread))
      unknown |= BitOf(kDelegateSetup) | BitOf(kDelegateWorkspace);
    if (storage.HasNoted(Limitation::kInterpretersUnread))
      unknown |= BitOf(kArenas) | BitOf(kDynamicTensors);
    if (!target_.IsRunning()) unknown |= BitOf(kModelMappings) | BitOf(kOtherFiles);
    // What was found of a part is given all the same, and a note says that there may be more.
    for (size_t part = 0; part < kPartCount; ++part) {
      if (breakdown.parts[part].resident != 0) unknown &= ~BitOf(static_cast<Part>(part));
    }
    RecordBreakdown(target_, breakdown, unknown);

    const std::vector<HeldBlocks> blocks = SumHeldBlocks(target_, heap, claims);
    const std::string_view blob(reinterpret_cast<const char*>(blocks.data()),
                                blocks.size() * sizeof(HeldBlocks));
    g_recorder.catalog.FindFact(FactKey::kHeldBlocks)->value.Set(g_recorder.catalog.Intern(blob));
  }

  const Target& target_;
  const ModelFile& micro_model_;
  HeapIndex heap_;
  SubgraphCandidates candidates_;
  WalkOutcome walk_;
  bool reads_runtime_;
  bool lacks_interpreters_ = false;
};

}  // namespace

std::string TakeSnapshot(const SnapshotRequest& request) {
  const ModelFile micro_model = ReadModelFile(request.micro_model);
  for (int attempt = 1;; ++attempt) {
    const std::unique_ptr<Target> target =
        request.pid ? OpenProcess(*request.pid) : OpenCore(request.path, request.show_progress);
    std::string output = ChooseOutput(*target, request.output);
    const bool is_last = attempt == kMostAttempts || !target->IsRunning();
    if (Attempt(*target, micro_model, request.show_progress).Write(output, is_last)) return output;
  }
}

}  // namespace tfmon::inspect
