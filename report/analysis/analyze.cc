// Runs the analyses, and then says in notes what the report lacks, why, and what to do about it.
#include "report/analysis/analyze.h"

#include <array>

#include "buffer/file/file_io.h"
#include "report/analysis/applied.h"
#include "report/analysis/findings/findings.h"
#include "report/analysis/leaks/leaks.h"
#include "report/analysis/micro_notes.h"
#include "report/analysis/remedies/remedies.h"
#include "report/analysis/remedies/working_set.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

struct LimitationText {
  const char* key;
  const char* text;
  bool is_only_without_ops = false;
};

constexpr std::array<LimitationText, kLimitationCount> kTexts = {{
    {"attach_off", "No ops: TFMON_ATTACH is off. Unset it to see them.", true},
    {"hooks_only",
     "No ops: TFMON_ATTACH is hooks, and no hook was called. Prebuilt runtimes have none: unset "
     "it. An instrumented one that is linked statically or with -Bsymbolic needs tfmon_hooks.o.",
     true},
    {"runtime_without_rtti",
     "No ops: a TFLite runtime is loaded, but has no RTTI to find its op resolver by. Keep the "
     "preload, and also load libtfmon.so as an external delegate.",
     true},
    {"unknown_layout",
     "A TFLite runtime's data structures are not as tfmon knows them, so it was left alone and its "
     "memory counts as the application's. Use a supported version, or a build with the profiler "
     "hooks."},
    {"patch_refused",
     "The system refused mprotect on the runtime's tables, so ops, tensors or delegates may be "
     "missing. Allow it in the sandbox's policy, or use a build with the profiler hooks."},
    {"malloc_unseen",
     "tfmon cannot see malloc, so the heap is unknown: the program defines its own, or another "
     "library comes first. Put libtfmon.so first in LD_PRELOAD, and link the allocator "
     "dynamically."},
    {"new_unseen",
     "An interpreter's blocks did not come through malloc as they are, so it was left alone: the "
     "runtime has an allocator of its own. Link it without, or use the profiler hooks."},
    {"runtime_in_program",
     "TFLite is linked into the program, so what it allocates outside ops and invokes counts as "
     "the application's. After a cancelled invoke, the application's blocks may count as the "
     "runtime's."},
    {"late_attachment",
     "Attached after an interpreter was built: what was allocated before, such as the kernels' "
     "init, counts as the application's."},
    {"was_paused",
     "Counting was paused for a time. Blocks allocated then are in no figure, and the breakdown "
     "shows them as unexplained."},
    {"block_map_full",
     "tfmon got no memory for its map of blocks, so some blocks were not counted. Raise the "
     "address-space limit."},
    {"tables_full",
     "One of tfmon's tables is full, or it got no memory: later ops, scopes or stacks are missing, "
     "and their blocks count under the runtime or the application."},
    {"too_many_kernels",
     "The process has more distinct kernels than tfmon can wrap: the later ones count as the "
     "runtime."},
    {"file_incomplete",
     "The live file could not grow (tfmon's share of the tmpfs is used up, or the file is out of "
     "reach), so it lacks later ops. A log, a checkpoint or the capture at exit has them all."},
    {"mappings_full",
     "Some mappings were missed, because tfmon's table of them was full or signal handlers made "
     "too many at once. The figures of mapped bytes may be wrong, and the breakdown has more "
     "unexplained."},
    {"opaque_kernels",
     "Some kernels could not be wrapped: what they allocate counts as the runtime's."},
    {"deep_binding",
     "A library loaded with RTLD_DEEPBIND or dlmopen may call an allocator that tfmon cannot see. "
     "Its blocks are in no figure, and those of the program's that it frees count as live. Load "
     "it with a plain dlopen."},
    {"malloc_wrapped",
     "The program wraps malloc, and either changes the blocks or has the runtime linked in. So "
     "arenas and dynamic tensors count as heap, and if it is linked in, delegates count as the "
     "application. Run without the wrapper to see them."},
    {"pages_unknown",
     "/proc/self/pagemap could not be read, as after a change of user, so which pages of large "
     "blocks are resident is unknown. Parts of the breakdown are lower bounds, and the rest is "
     "under Unexplained."},
    {"context_not_found", "The check that failed: a Subgraph does not hold its TfLiteContext."},
    {"tensors_not_found", "The check that failed: a Subgraph has no vector of its tensors."},
    {"nodes_not_found", "The check that failed: a Subgraph has no vector of its nodes."},
    {"inputs_not_found",
     "The check that failed: a Subgraph's inputs and outputs do not follow its nodes."},
    {"plan_not_found",
     "The check that failed: a Subgraph's execution plan does not fit its nodes."},
    {"subgraphs_not_found",
     "The check that failed: a Subgraph does not point to its interpreter's list of them."},
    {"subgraph_unlisted",
     "The check that failed: a Subgraph is not in its interpreter's list of them."},
    {"too_many_runtimes",
     "The process has more copies of TFLite loaded at once than tfmon can follow: the later ones "
     "count as the "
     "application."},
    {"delegate_unwrapped",
     "This runtime's TfLiteRegistration has a size that tfmon does not know, so its delegates are "
     "left alone, and their memory counts as the runtime's."},
    {"control_flow_integrity",
     "A TFLite runtime is built with control-flow integrity, which would stop the program at a "
     "wrapped kernel. It was left alone, so its ops count as the application. To see them, build "
     "it with -DTF_LITE_TENSORFLOW_PROFILER and link tfmon_hooks.o, or without "
     "-fsanitize=cfi-icall."},
    {"hooks_linked",
     "No ops: tfmon_hooks.o is linked in, which selects the hooks, but none was called. Build "
     "TFLite with -DTF_LITE_TENSORFLOW_PROFILER, or link without that file.",
     true},
    {"ops_yield",
     "Some ops yielded to other code before they returned, as under a fiber scheduler. Invokes and "
     "totals are counted, but who allocated after a yield is unknown: the figures of those ops, "
     "of the application and of the runtime, and the owner that a finding names, may be wrong."},
    {"proc_unreadable",
     "/proc could not be read, as after chroot. From then on the highest RSS is a lower bound, "
     "there is no breakdown, anonymous memory or limit, and models have no file names. Blocks, ops "
     "and leaks are counted as before."},
    {"many_models",
     "The process has loaded many different models, so later ones share an entry. Their ops are "
     "summed by node, and their layers, plans and tensors' names are unknown."},
    {"copies_refused",
     "tfmon could not open a pipe, through which it reads memory safely, so interpreters, names or "
     "call stacks may be missing. Raise the limit on open files, or allow pipe2 in the sandbox."},
    {"objects_unseen",
     "A library may have been missed, with a runtime in it: before glibc 2.35, one that has no "
     "_init is seen only at the next dlopen. Load another library after the runtime, or use a "
     "newer glibc.",
     true},
    {"later_delegate",
     "A subgraph was given more than one delegate. Whose the blocks are that a later one allocates "
     "before it asks for the plan is unknown, and they may count as the runtime's."},
    {"forked_among_threads",
     "The process was forked while its parent had other threads that allocate. The counts may be "
     "off by the one block that each of them was allocating or freeing."},
    {"zero_pages_unknown",
     "Some pages of this forked process are either shared with a relative or were only ever read, "
     "and the kernel does not say which. The RSS is exact, but its parts may be off by those "
     "pages."},
    {"own_delete",
     "The program has its own operator delete. If that keeps an interpreter's block, the "
     "interpreter counts as alive until its thread next uses TFLite or ends."},
    {"watched_from_outside",
     "This process did not record itself: it cannot be preloaded, or never called the allocator "
     "once it was large. 'tfmon run' read the kernel's figures from outside, and nothing else is "
     "known."},
    {"snapshot",
     "A snapshot has no peaks, counts or lines, and its advice assumes that every model is in "
     "use."},
    {"from_core",
     "A core does not say which pages were resident. The figures count its pages that are not all "
     "zeros, and leave out those of files."},
    {"heap_unknown",
     "Only glibc's heap in a 64-bit process can be read from outside. Free memory, blocks and the "
     "inside of XNNPACK are unknown, and the heap is under Unexplained. 'tfmon run' sees them."},
    {"heap_changed",
     "A part of the heap could not be followed: it kept changing, is damaged, or has millions of "
     "scattered free blocks. Memory may be under Unexplained or count as in use, and interpreters "
     "may be missing. Take another snapshot, or one of a core from gcore."},
    {"interpreters_unread",
     "Interpreters may be missing: they kept changing or are damaged, or the process or tfmon has "
     "32 bits. Their memory counts as the application's."},
    {"files_missing",
     "The file of a model or a runtime is gone or has changed, so names are missing, and models "
     "may not be told apart. Put the files back at their paths."},
    {"from_dump", "A dump of RAM gives only TFLite Micro's arenas. All other figures are unknown."},
}};

static_assert(kTexts.back().key != nullptr, "a Limitation has no text");

std::string_view CauseOf(Unread unread) {
  switch (unread) {
    case Unread::kBlocksUnseen:
      return "not all of its blocks were seen, as during a pause or behind a wrapper of malloc";
    case Unread::kNoRuntime:
      return "its tables of ops and values were not found";
    case Unread::kNoSteps:
      return "what its ops write was not found";
    case Unread::kNoTensorMap:
      return "its values could not be matched to the model's tensors";
    default:
      return "a check of its tables failed";
  }
}

void NoteUnreadParts(Report& report) {
  // An arena that was allocated during a pause is in no figure, as the pause's own note says.
  if (report.has_unseen_arena && !report.Has(Limitation::kWasPaused)) {
    report.notes.push_back(
        {"arena_unseen",
         "A subgraph's arena was not recognised: it is missing from the arenas' figures, and if it "
         "came from malloc, it counts as the runtime's heap."});
  }
  if (report.unread_layers > Unread::kOtherDelegate && !report.Has(Limitation::kHeapUnknown)) {
    report.notes.push_back(
        {"layers_unknown",
         "The layers inside an XNNPACK node are unknown: " +
             std::string(CauseOf(report.unread_layers)) +
             (report.IsSnapshot() ? ". Its memory is among the other blocks."
                                  : ". The delegate's own rows hold its memory.")});
  }
  if (report.is_damaged) {
    report.notes.push_back({"damaged",
                            "The capture is truncated or damaged: this report is partial, and its "
                            "figures may be wrong."});
  }
  if (const std::optional<int64_t> time = report.checkpoint_unix_nanoseconds;
      time && !report.IsWatched()) {
    report.notes.push_back(
        {"checkpoint", "These figures are a checkpoint's, taken at " + FormatUtc(*time) + ", " +
                           FormatSeconds(report.seconds) +
                           " into the run. What came later is missing, because the live counts "
                           "on the process's tmpfs are gone or out of reach."});
  }
  if (report.was_moving) {
    report.notes.push_back({"moving",
                            "The process was too busy to be read at one instant: figures are "
                            "approximate. Read it again for exact ones."});
  }
}

void NoteLimitations(Report& report) {
  for (size_t index = 0; index < kTexts.size(); ++index) {
    const auto limitation = static_cast<Limitation>(index);
    // A program's own operator delete casts doubt only on interpreters that count as alive.
    const bool is_moot =
        limitation == Limitation::kOwnDelete
            ? report.cycles.interpreters_created == report.cycles.interpreters_ended
            : kTexts[index].is_only_without_ops && report.attached != Route::kNone;
    if (report.IsWatched() && limitation != Limitation::kWatchedFromOutside) continue;
    if (report.Has(Limitation::kFromDump) && limitation != Limitation::kFromDump) continue;
    if (report.IsSnapshot() && limitation == Limitation::kMallocUnseen) continue;
    if (report.Has(limitation) && !is_moot)
      report.notes.push_back({kTexts[index].key, kTexts[index].text});
  }
  if (report.attached == Route::kHooks) {
    report.notes.push_back(
        {"through_hooks",
         "Ops were seen through the profiler hooks, which do not say which model runs, so all "
         "count as model 0. Layers and plans are unknown, an arena may be 127 bytes larger, a peak "
         "leaves out a growing tensor's old block, and a delegate's own prepare and threads may "
         "count as the application's. After an op fails, the application's next blocks may count "
         "as that op's if it had made 32 allocations, or if the program has no unwind tables."});
  }
}

void NoteUnwrittenFiles(Report& report) {
  constexpr std::array kKeys = {"log_unwritten", "csv_unwritten", "json_unwritten"};
  constexpr std::array kNames = {"The log", "The CSV file", "The JSON file"};
  constexpr std::array kFlags = {"", " --csv", " --json"};
  for (size_t kind = 0; kind < kKeys.size(); ++kind) {
    const std::optional<int> error = report.write_errors[kind];
    if (!error) continue;
    report.notes.push_back(
        {kKeys[kind], std::string(kNames[kind]) + " is missing or out of date, because it could " +
                          "not be written: " + DescribeError(*error) + ". 'tfmon report" +
                          kFlags[kind] + "' prints it from this capture."});
  }
}

const char* WhyNoOps(const Facts& facts) {
  if (facts.IsSnapshot()) return "No TFLite interpreter was alive. A worker process may have one.";
  if (facts.ancestry.worker_pid != 0) return "No ops in this process.";
  if (facts.ancestry.may_have_spares) {
    return "No ops in this process. One that it started changed its user or root, and has a "
           "capture "
           "of its own if it used TFLite. Give the folder to 'tfmon report' to see them all.";
  }
  if (facts.has_found_runtime) {
    return "No ops: a TFLite runtime is loaded, but built no interpreter that tfmon saw. It may "
           "have "
           "refused the model. If one did run, give it libtfmon.so as an external delegate: "
           "load_delegate() in Python, TfLiteExternalDelegateCreate() in C and C++.";
  }
  return "No ops: no TFLite runtime was found in this process. A child process that has one writes "
         "its own log.";
}

bool HasOpsThatNeverRan(const Facts& facts) {
  bool has_ops = false;
  for (const Owner& owner : facts.owners) {
    if (owner.IsOp() && owner.phase == Phase::kInvoke) return false;
    has_ops = has_ops || owner.IsOp();
  }
  return has_ops && facts.cycles.invokes == 0;
}

void NoteMissingOps(Report& report) {
  if (report.LacksOpsUnhindered() && !report.micro.IsPresent())
    report.notes.push_back(
        {report.has_found_runtime ? "no_interpreter" : "no_runtime", WhyNoOps(report)});
  if (report.attached != Route::kNone && report.ended == Ending::kExit &&
      !report.Has(Limitation::kControlFlowIntegrity) && HasOpsThatNeverRan(report)) {
    report.notes.push_back(
        {"no_invokes",
         "No invokes: an interpreter was built, but no op was seen to run. If the program ran it, "
         "that was past the kernels' invoke, as through an asynchronous signature runner, and "
         "that memory counts as the runtime's or the application's. Call Invoke() to see it."});
  }
  if (report.HasUnknownLimitation()) {
    report.notes.push_back({"unknown_limitation",
                            "The library that wrote this capture noted a limitation that this "
                            "tfmon does not know, so any figure may be incomplete. Read it with a "
                            "tfmon as new as that library."});
  }
}

void NoteProcess(Report& report) {
  if (const auto& breakdown = report.breakdown;
      breakdown && report.IsBreakdownBelowPeak() && !report.IsSnapshot()) {
    report.notes.push_back(
        {"breakdown_below_peak", "The breakdown is of " + FormatBytes(breakdown->rss_bytes) +
                                     " at " + FormatSeconds(breakdown->seconds) +
                                     ", and leaves out what took the RSS to " +
                                     FormatBytes(report.highest.rss_bytes.value_or(0)) + "."});
  }
  if (report.ancestry.worker_pid != 0) {
    report.notes.push_back({"has_workers", "A process that this one started, pid " +
                                               std::to_string(report.ancestry.worker_pid) +
                                               ", has a capture of its own. Give the "
                                               "folder to 'tfmon report' to see them all."});
  }
}

void NoteStacks(Report& report) {
  if (report.leaks.answer == Leaks::kFound && !report.samples_sites && report.sees_malloc &&
      std::ranges::all_of(report.findings, [](const Finding& one) { return one.site.empty(); })) {
    report.notes.push_back({"no_site",
                            "tfmon took no native call stacks unasked, as with TFMON_SITES=off. "
                            "Run with TFMON_STACKS=0 for the leak's site."});
  }
  if (report.are_sites_full) {
    report.notes.push_back(
        {"sites_full",
         "The program has more call stacks than the sampler keeps, so sites that "
         "first allocated late in the run may be missing or too small."});
  }
  const bool shows_stacks =
      std::ranges::any_of(report.call_sites,
                          [](const CallSite& site) { return !site.frames.empty(); }) ||
      std::ranges::any_of(report.findings, [](const Finding& one) { return !one.site.empty(); });
  if (!report.unread_python || !shows_stacks) return;
  const int64_t version = *report.unread_python;
  const std::string which = version == 0 ? "this Python is older than 3.10"
                                         : "this build of Python " + std::to_string(version >> 8) +
                                               '.' + std::to_string(version & 0xFF) + " is not one";
  report.notes.push_back(
      {"no_python_frames",
       "Stacks have only native frames. tfmon reads those of the releases of CPython 3.10 to "
       "3.15 that have the GIL, and " +
           which + '.'});
}

}  // namespace

std::string_view TextOf(Limitation limitation) {
  return kTexts[static_cast<size_t>(limitation)].text;
}

std::unique_ptr<Report> Analyze(Facts&& facts) {
  auto analyzed = std::make_unique<Report>();
  Report& report = *analyzed;
  static_cast<Facts&>(report) = std::move(facts);
  report.pages_read = PagesReadBy(report);
  report.needs = NeedsOf(report.footprint.bytes, report.pages_read);
  JudgeLeaks(report);
  for (Finding& finding : FindingsOf(report)) report.findings.push_back(std::move(finding));
  std::stable_sort(report.findings.begin(), report.findings.end(),
                   [](const Finding& a, const Finding& b) { return CostOf(a) > CostOf(b); });
  report.remedies = RemediesOf(report);

  NoteUnreadParts(report);
  NoteLimitations(report);
  NoteUnwrittenFiles(report);
  NoteMissingOps(report);
  NoteMicro(report);
  NoteUnappliedRemedies(report);
  NoteProcess(report);
  NoteStacks(report);
  return analyzed;
}

}  // namespace tfmon::report
