// What a capture says, as plain data. The reader fills this in, and draws no conclusion.
//
// Indices between the vectors are valid, whatever the file held. Names are the program's or the
// model's raw bytes: a view escapes them for its own medium. Figures from a damaged file can be any
// 64-bit value.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "buffer/format/applied.h"
#include "buffer/format/directory.h"
#include "buffer/format/fact.h"
#include "buffer/format/layers.h"
#include "buffer/format/layout.h"
#include "buffer/format/model_facts.h"
#include "buffer/format/snapshot.h"
#include "buffer/os/memory_usage.h"
#include "report/model/footprint.h"
#include "report/model/layers.h"
#include "report/model/micro.h"
#include "report/model/process.h"
#include "report/model/time_series.h"

namespace tfmon::report {

inline constexpr std::array kAllocators = {Allocator::kHeap, Allocator::kArena,
                                           Allocator::kDynamic};

struct Figures {
  int64_t allocations = 0;
  int64_t frees = 0;
  int64_t allocated_bytes = 0;
  int64_t live_bytes = 0;
  int64_t peak_bytes = 0;
  int64_t bytes_at_peak = 0;  // Live when the three allocators together were at their peak.

  // Parts need not peak at the same moment, so the sum's peak_bytes is only an upper bound.
  Figures& operator+=(const Figures& part) {
    allocations += part.allocations;
    frees += part.frees;
    allocated_bytes += part.allocated_bytes;
    live_bytes += part.live_bytes;
    peak_bytes += part.peak_bytes;
    bytes_at_peak += part.bytes_at_peak;
    return *this;
  }
};

enum class Grouping : uint8_t { kNone, kNode, kType, kSubgraph, kPhase, kModel };

// An op in one phase, or the application, the runtime, a named scope or a subgraph.
struct Owner {
  OwnerKind kind = OwnerKind::kApplication;
  std::string name;  // "CONV_2D", a scope's name, or a subgraph's (which may be empty).
  int model = -1;    // -1 where these three do not apply.
  int subgraph = -1;
  int node = -1;
  Phase phase = Phase::kInvoke;
  int64_t calls = 0;
  Figures heap;
  // In these three, peak_bytes is the largest peak of any one tensor, arena or kind of mapping.
  Figures tensors;
  Figures arenas;
  Figures mappings;                // Through mmap. Reserved bytes, and in no allocator.
  int64_t steady_allocations = 0;  // Heap and tensors, in the invokes that Cycles calls steady.
  int64_t steady_bytes = 0;
  int64_t allocating_invokes = 0;       // The steady invokes in which it allocated.
  std::vector<int> replaced_nodes;      // In every phase of a delegate's node.
  Grouping grouping = Grouping::kNone;  // Set in a sum of ops, which a capture never holds.
  bool is_builtin = false;              // Known to be one of the runtime's own ops.

  bool IsOp() const { return kind == OwnerKind::kOp || kind == OwnerKind::kDelegate; }
  const Figures& operator[](Allocator allocator) const {
    if (allocator == Allocator::kHeap) return heap;
    return allocator == Allocator::kArena ? arenas : tensors;
  }
};

struct DynamicTensor {
  size_t owner = 0;
  std::string name;
  Shape shape;  // When it was largest.
  int64_t largest_bytes = 0;
  Figures figures;
};

struct ArenaTensorInfo {
  std::string name;  // Scratch tensors often have none.
  Shape shape;
  int64_t bytes = 0;
  std::string producer_name;  // Empty for an input.
  int producer_node = -1;
  bool is_scratch = false;
};

// One subgraph's arenas when they were largest, in any one interpreter.
struct ArenaInfo {
  size_t owner = 0;  // The subgraph.
  int64_t total_bytes = 0;
  std::optional<int64_t> head_bytes;  // Unknown through the hooks, as is everything below.
  std::optional<int64_t> tail_bytes;
  int64_t head_bytes_before = 0;  // Before the growth that set the size; 0 for the first plan.
  int64_t grew_after_invokes = 0;
  Shape input_shape;  // Of the largest input, at that growth.
  int fullest_node = -1;
  int tensors_alive = 0;                 // At fullest_node.
  std::vector<ArenaTensorInfo> tensors;  // The largest of them, largest first.
};

// How the program loaded a model. All is unknown in a capture of release 0.3 or earlier.
struct ModelSetup {
  Api api = Api::kUnknown;
  int features = 0;  // Bits of RuntimeFeature.
  std::optional<int64_t> threads;
  Shape largest_input;                   // Of those that its ops were prepared for.
  std::optional<int64_t> buffer_offset;  // Of a model in a buffer, from the start of its page.
  // The next three are of the model's file, at the moment of the report's breakdown.
  int file = 0;  // Bits of ModelFileFlag.
  int64_t mapped_bytes = 0;
  int64_t resident_bytes = 0;
};

struct ModelInfo {
  std::string path;          // Empty for a model given as a buffer, and through the hooks.
  uint64_t fingerprint = 0;  // The same for one model in any run. 0 through the hooks.
  Cycles cycles{};
  size_t weights_owner = 0;            // The largest holder of its packed or converted weights.
  int64_t weight_copies = 0;           // The most interpreters that held them at once.
  int64_t duplicate_weight_bytes = 0;  // Held then by all but one of those.
  int64_t repeated_weight_bytes = 0;   // Packed again for another signature of one interpreter.
  int64_t bytes = 0;                   // About its size. 0: unknown.
  // Invokes that followed a resize, as did the one before, and what those resizes allocated.
  int64_t resized_invokes = 0;
  int64_t resize_allocations = 0;
  int64_t resize_bytes = 0;
  std::string name;  // The file's name, or one from the contents, or empty.
  std::optional<int64_t> file_bytes;
  int64_t parsed_bytes = 0;         // Resident in its mapping before any weight was read.
  std::optional<int64_t> identity;  // Equal only for the same bytes, also between processes.
  int64_t versions = 1;  // Above 1, this entry sums models that were loaded one after another.
  std::optional<bool> is_writable;  // Known for a model that is mapped from a file.
  ModelSetup setup;
};

struct BreakdownPart {
  Part part = Part::kUnexplained;
  std::string key;    // For JSON and CSV: "delegate_setup".
  std::string title;  // For people: "Delegate set-up (packed weights)".
  int64_t resident_bytes = 0;
  int64_t reserved_bytes = 0;
  bool is_inferred = false;
  bool is_known = true;  // In a snapshot, an unknown part's bytes are 0, and count in another.
};

// Some of one part's bytes.
struct BreakdownDetail {
  Part part = Part::kUnexplained;
  Detail detail = Detail::kNone;
  int64_t resident_bytes = 0;
  int64_t reserved_bytes = 0;
};

struct RssBreakdown {
  std::string moment;  // "after invoke 3, with 1 interpreter alive"
  double seconds = 0;
  int64_t rss_bytes = 0;
  std::vector<BreakdownPart> parts;  // All of them, in the order of Part. They sum to rss_bytes.
  std::vector<BreakdownDetail> details;  // Largest first.
  std::optional<int64_t> anonymous_bytes;
  std::optional<int64_t> pss_bytes;
  std::optional<int64_t> swapped_bytes;
  std::optional<int64_t> private_bytes;
  bool is_rss_known = true;     // A core has only the anonymous pages.
  int64_t estimated_bytes = 0;  // These were given to parts by the accounts, and not measured.

  int64_t ResidentIn(Part part) const { return parts[static_cast<size_t>(part)].resident_bytes; }
  int64_t ResidentIn(Detail detail) const {
    int64_t bytes = 0;
    for (const BreakdownDetail& item : details)
      bytes += item.detail == detail ? item.resident_bytes : 0;
    return bytes;
  }
};

// A limit on memory, and how much of it was unused.
struct Room {
  MemoryLimit limit = MemoryLimit::kDevice;
  int64_t limit_bytes = 0;
  int64_t unused_bytes = 0;
};

// What the resizes of one subgraph left behind.
struct Resizes {
  size_t owner = 0;
  int64_t grew_after_invokes = 0;  // When its arena last grew.
  std::vector<HighWater> kept;     // More than it needed, after its input shrank.
};

// The moment at which the allocator held the most freed memory.
struct Retention {
  int64_t freed_bytes = 0;
  int64_t live_bytes = 0;
  int64_t rss_bytes = 0;
  int64_t interpreters_bytes = 0;  // What the ops, arenas and tensors held then.
};

struct InFlight {
  int thread = 0;
  size_t owner = 0;
  int64_t requested_bytes = 0;  // A large request under way, or 0.
};

struct RefusedRequest {
  int thread = 0;
  size_t owner = 0;
  uint64_t bytes = 0;  // Of the latest.
  int64_t count = 0;
};

// The blocks of one call stack.
struct CallSite {
  size_t owner = 0;
  std::vector<uint64_t> frames;  // Return addresses and PythonFrames, innermost first.
  Figures figures;               // A share of the owner's heap figures.
  size_t site = 0;               // In Facts::sites.
};

// One owner's blocks or mappings from one line of the user's Python, or else from one call stack.
struct Site {
  size_t owner = 0;
  AccountKind kind = AccountKind::kHeap;  // That of the account which it is a share of.
  std::vector<uint64_t> frames;           // Of its largest stack. Python's pools have none.
  Figures figures;                        // Its peak_bytes is that of its largest part.
  bool is_estimate = false;
  double variance = 0;  // Of the estimate of its bytes at the peak.
  // Of its huge blocks, when their pages were last probed.
  std::optional<double> untouched_share;
  // Analyze adds these two.
  double bytes_per_invoke = 0;
  double grown_bytes = 0;

  // Its estimate rests on fewer than about four samples.
  bool IsRough() const {
    const auto bytes = static_cast<double>(figures.bytes_at_peak);
    return 4 * variance > bytes * bytes;
  }
  bool IsMapped() const { return kind != AccountKind::kHeap; }
  bool IsPythonsPools() const { return kind == AccountKind::kAnonymousMapping && frames.empty(); }
};

struct PythonFunction {
  std::string name;
  std::string file;
};
using PythonFunctions = std::map<BlobId, PythonFunction>;  // By PythonFrame::names.

struct ModuleInfo {
  std::string path;
  std::string build_id;  // Lower-case hex; may be empty.
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t load_bias = 0;
};

struct EventSummary {
  uint64_t capacity = 0;
  uint64_t kept = 0;
  uint64_t lost = 0;
  WhenFull when_full = WhenFull::kOverwrite;
  uint64_t min_block_bytes = 0;
  bool has_gaps = false;  // Only the timeline of format 3 can have them.

  bool LacksOldest() const { return lost > 0 && when_full == WhenFull::kOverwrite; }
  bool LacksNewest() const { return lost > 0 && when_full != WhenFull::kOverwrite; }
};

// What came of TFMON_APPLY.
struct Applied {
  ApplyKeys keys = 0;                   // Those that were asked for.
  std::optional<int64_t> backed_bytes;  // Over all loads. Unknown until XNNPACK has had a graph.
  std::vector<std::pair<Obstacle, int>> obstacles;  // With their errors.

  bool AreWeightsBacked() const { return backed_bytes > 0; }
};

// What TFMON_TRIAL measures, over the outermost invokes.
struct TrialSums {
  std::optional<int64_t> output_digest;  // Unknown if any output could not be read.
  int64_t timed_invokes = 0;
  int64_t timed_nanoseconds = 0;
};

// The files that the library writes beside a capture.
enum class TextFile : uint8_t { kLog, kCsv, kJson };

struct Facts {
  uint32_t format_version = kFormatVersion;
  std::string library_version;  // Empty before format 3.
  std::string program;
  std::string label;  // TFMON_LABEL, or empty.
  std::string command_line;
  std::string quoted_command;  // For a shell.
  std::string host_allocator;
  std::string runtime_path;
  int pid = 0;
  int forked_from = 0;  // The counts include that process's, up to the fork.
  uint64_t started_unix_nanoseconds = 0;
  double seconds = 0;  // From the start to the last thing recorded.
  Ending ended = Ending::kExit;
  End end;
  Route attached = Route::kNone;
  bool is_paused = false;
  bool is_partial = false;       // The file is damaged or incomplete.
  bool sees_malloc = true;       // If not, the heap's figures are unknown, not zero.
  bool counts_are_whole = true;  // False after a pause, or if other blocks went uncounted.
  // Set if the figures are those of a checkpoint, which lack all that came later.
  std::optional<int64_t> checkpoint_unix_nanoseconds;
  bool is_damaged = false;
  bool was_moving = false;   // The process never held still for a whole copy of its counters.
  uint64_t limitations = 0;  // Bits of Limitation. A newer library can set some that are not in it.
  bool has_found_runtime = false;
  bool has_unseen_arena = false;
  Unread unread_layers = Unread::kNone;  // Why the layers inside a delegate are unknown.
  // The version, as 0xMMmm, of a Python whose frames could not be read. 0 is one before 3.10.
  std::optional<int64_t> unread_python;
  std::array<std::optional<int>, 3> write_errors;  // The errno of each TextFile that is missing.

  Figures total;
  std::array<Figures, kAllocatorCount> allocators;
  int64_t peak_uncertainty_bytes = 0;  // Peaks are within this of the truth. 0: exact.
  size_t owner_at_peak = 0;
  int64_t invokes_at_peak = 0;
  Cycles cycles{};
  std::optional<MemoryUsage> memory_usage;  // The latest reading.

  Footprint footprint;
  HighestRss highest;
  BeyondRss beyond_rss;
  Ancestry ancestry;
  std::vector<Worker> workers;  // Of its run, as a tree. Only the command can find them.
  std::optional<bool> has_python;
  std::string cache_folder;  // On a disk, and writable. Empty if there is none.
  Applied applied;
  TrialSums trial;

  std::vector<ModelInfo> models;
  std::vector<Owner> owners;            // Never empty: 0 is the application and 1 the runtime.
  std::vector<DynamicTensor> tensors;   // Largest first.
  std::vector<ArenaInfo> arenas;        // Largest first.
  std::vector<LayerInfo> layers;        // By model and subgraph, and then as they run.
  std::vector<PlanInfo> plans;          // Largest first.
  std::vector<HoldingInfo> holdings;    // Largest first.
  std::vector<HeldBlocks> held_blocks;  // Only a snapshot has them. Largest first.
  std::vector<NamedTensor> named_tensors;
  MicroFacts micro;
  std::optional<RssBreakdown> breakdown;  // Near the peak, with interpreters alive if any ever was.
  std::optional<RssBreakdown> latest_breakdown;
  std::vector<AxisSeries> axes;  // By AxisIndexOf. Formats 1 and 2 have none.
  AxisSeries no_axis;
  std::vector<Room> rooms;
  int64_t pointer_bytes = 8;
  bool samples_sites = false;
  std::vector<Resizes> resizes;
  Retention retention;
  std::vector<InFlight> in_flight;
  std::optional<RefusedRequest> refused;
  std::optional<int64_t> stack_min_bytes;  // Set when stacks were on.
  std::vector<CallSite> call_sites;        // Those that were asked for, whose figures are exact.
  std::vector<CallSite> sampled_stacks;    // The others of the heap, as estimates.
  std::vector<Site> sites;                 // Of both, and of mappings.
  bool are_sites_full = false;
  std::vector<ModuleInfo> modules;
  PythonFunctions python_functions;
  EventSummary events;

  const Figures& operator[](Allocator allocator) const {
    return allocators[static_cast<size_t>(allocator)];
  }
  // For -1, the whole process's.
  const Cycles& CyclesOf(int model) const { return model < 0 ? cycles : models[model].cycles; }
  // The hooks do not announce interpreters. Where tfmon saw one built, it has the ops' init.
  bool KnowsInterpreters() const {
    if (Has(Limitation::kInterpretersUnread)) return false;
    return attached != Route::kHooks ||
           std::any_of(owners.begin(), owners.end(), [](const Owner& owner) {
             return owner.IsOp() && owner.phase == Phase::kInit;
           });
  }
  // An axis with no cycles stands in for one that the capture lacks.
  const AxisSeries& AxisOf(int model, AxisKind kind) const {
    const size_t index = AxisIndexOf(model < 0 ? kNoModel : static_cast<ModelId>(model), kind);
    return index < axes.size() ? axes[index] : no_axis;
  }
  // Whether the exit handlers and destructors have run, so that what is still live was not freed by
  // them.
  bool HasCleanedUp() const {
    return ended == Ending::kExit && end.exit.value_or(Exit::kNormal) == Exit::kNormal;
  }
  bool Has(Limitation limitation) const { return (limitations & BitOf(limitation)) != 0; }
  bool IsSnapshot() const { return ended == Ending::kSnapshot; }
  bool IsWatched() const { return Has(Limitation::kWatchedFromOutside); }
  bool HasUnknownLimitation() const { return limitations >> kLimitationCount != 0; }
  // Whether no op was seen although nothing stood in tfmon's way.
  bool LacksOpsUnhindered() const {
    using enum Limitation;
    constexpr std::array kHindrances = {
        kAttachOff,    kHooksOnly, kRuntimeWithoutRtti, kUnknownLayout, kPatchRefused,
        kMallocUnseen, kNewUnseen, kTooManyRuntimes,    kCopiesRefused, kControlFlowIntegrity,
        kHooksLinked};
    if (IsSnapshot()) return attached == Route::kNone && KnowsInterpreters();
    return attached == Route::kNone && std::none_of(kHindrances.begin(), kHindrances.end(),
                                                    [&](Limitation one) { return Has(one); });
  }
  // Whether the RSS was once well above what the breakdown explains.
  bool IsBreakdownBelowPeak() const {
    constexpr int64_t kLeastGapBytes = 8'000'000;
    const int64_t peak = highest.rss_bytes.value_or(0);
    return breakdown && peak - breakdown->rss_bytes > std::max(kLeastGapBytes, peak / 8);
  }
  bool IsPython() const {
    return has_python.value_or(program.starts_with("python") ||
                               runtime_path.find("pywrap", runtime_path.rfind('/') + 1) !=
                                   std::string::npos);
  }
  // Where an allocator is not seen, a figure of 0 says only that tfmon could not look.
  bool Sees(Allocator allocator) const {
    if (allocator == Allocator::kHeap || IsSnapshot()) return sees_malloc;
    return attached == Route::kHooks || (*this)[allocator].allocations > 0 ||
           (attached == Route::kKernels && sees_malloc && !Has(Limitation::kMallocWrapped));
  }
  // A process with no runtime truly has no arenas and no tensors.
  std::optional<int64_t> IfKnown(Allocator allocator, int64_t Figures::* figure) const {
    const bool has_none = allocator != Allocator::kHeap && LacksOpsUnhindered() &&
                          !has_found_runtime && !IsSnapshot();
    return Sees(allocator) || has_none ? std::optional((*this)[allocator].*figure) : std::nullopt;
  }
  // For a figure that includes the heap.
  std::optional<int64_t> IfHeapSeen(int64_t figure) const {
    return sees_malloc ? std::optional(figure) : std::nullopt;
  }
};

}  // namespace tfmon::report
