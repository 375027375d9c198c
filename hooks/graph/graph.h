// tfmon's picture of a stock runtime's live interpreters. One thread at a time runs an interpreter,
// and only that thread changes its graphs; others look at them under the registry's lock.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "buffer/os/dense_map.h"
#include "buffer/os/file_version.h"
#include "buffer/record/block_map.h"
#include "buffer/record/listing_writer.h"
#include "hooks/graph/partition.h"
#include "hooks/graph/steps.h"
#include "hooks/heap/scopes.h"
#include "hooks/heap/worker_group.h"
#include "hooks/tflite/subgraph_reader.h"

namespace tfmon {

// What tfmon does with a runtime's subgraphs.
enum class Access : uint8_t {
  kWrapped,  // It wraps their kernels.
  kHooked,   // The hooks report their ops. It only reads, for what those leave out.
  kNone,
};

// One copy of TFLite's code. A process can hold several.
struct Runtime {
  const void* key = nullptr;  // Its contexts' ResizeTensor.
  AddressRange code;
  Access access = Access::kWrapped;
  bool is_split = false;               // Over several libraries, of which `code` is one.
  bool exports_xnnpack = false;        // That delegate's constructor.
  void* xnnpack_options_of = nullptr;  // Its TfLiteXNNPackDelegateGetOptions, if it exports that.
  bool checks_calls = false;           // Found out only by its kernels, which are not wrapped.
  bool has_tried_kernel = false;
  bool has_layout = false;
  SubgraphLayout layout;
  bool is_redirected = false;     // Its calls of malloc and free come to tfmon first.
  bool is_malloc_known = false;   // Those of malloc come to a version that knows the caller.
  size_t planner_word = 0;        // Where a Subgraph points to its arena planner. 0: not known yet.
  void* replace_nodes = nullptr;  // The real ReplaceNodeSubsetsWithDelegateKernels.
  const void* plan_saving_site = nullptr;  // See delegates.h. Null: not known yet.
};

// The counts at the start of an invoke that followed a resize.
struct ResizeMark {
  uint64_t invokes = 0;
  uint64_t loads = 0;
  uint64_t allocations = 0;
  uint64_t bytes = 0;
};

struct Graph;

// A graph that may have ended since. Graphs are reused, and each use has its own generation.
struct GraphHandle {
  Graph* graph = nullptr;
  uint32_t generation = 0;
};

// How far a graph has come. docs/architecture.md has the steps between these.
enum class GraphStage : uint8_t {
  kBuilding,       // It gets its model's nodes, and each makes its plan one longer.
  kChanging,       // Other nodes replace some of those, so its plan's length is not known.
  kReady,          // A delegate has been applied, or its interpreter has run.
  kChangingAgain,  // It was ready, and its plan's length is not known again.
  kEnded,          // Its destructor has begun, so it is read only during its kernels' calls.
};

// What the capture says of one subgraph's layers and plans.
struct Description {
  const Graph* author = nullptr;
  uint32_t generation = 0;
  int64_t bytes = -1;  // What the author held.
  bool has_run = false;
  std::vector<int> steps;
  std::vector<BlobId> tensor_names;  // See tensor_names.h.
  bool has_numbered_tensor = false;
  std::vector<BlockNames> block_names;    // Of its latest readings.
  std::map<size_t, int64_t> input_bytes;  // Of its partitions, by node.
  std::array<ListingWriter, kListingKindCount> writers;
  std::array<std::pair<int64_t, int64_t>, kListingKindCount> plan_sizes{};  // Block and extent.
};

// What shows that an interpreter runs a record's present model: see model_identity.h.
struct ModelSource {
  uint64_t structure = 0;
  std::optional<uint64_t> content;
  const void* inside = nullptr;
  std::string path;
  FileVersion version;
  std::optional<uint64_t> early_hash;  // Of a file that was loaded just after it was written.
};

struct ModelState {
  ModelId id = kNoModel;
  ModelSource source;
  int64_t versions = 0;    // The models that have had this record.
  size_t nodes = 0;        // The most that one of its interpreters has had.
  bool is_shared = false;  // By unlike models: see model_table.h.
  int live_interpreters = 0;
  int weight_holders = 0;        // Live interpreters that have a copy of the weights.
  int64_t unpacked_weights = 0;  // Their persistent arenas' constants, such as fp16 made fp32.
  int64_t largest_input_bytes = 0;
  std::vector<OwnerId> packing_owners;
  std::unordered_map<int, Description> descriptions;  // By subgraph.
  std::map<std::pair<Detail, BlobId>, Holding*> holdings;
  // These two are under the ledger's lock.
  uint64_t used_after_load = 0;  // The latest of its interpreters'.
  ResizeMark resize_mark;
};

struct KnownTensor {
  const Graph* graph = nullptr;
  int index = 0;
  OwnerId owner = 0;
  AccountId account = 0;
};

struct Interpreter {
  const void* key = nullptr;
  ModelState* model = nullptr;
  std::vector<Graph*> graphs;  // By subgraph index; null for one without nodes.
  int live_graphs = 0;
  size_t ended_nodes = 0;    // Of its graphs that have ended.
  AddressRange model_bytes;  // Empty for a model that is mapped from a file.
  WorkerGroup* workers = nullptr;
  const Graph* outermost = nullptr;  // These two are of the invoke under way.
  bool is_invoke_uncounted = false;
  uint64_t used_after_load = 0;  // How many the process had built at its last invoke.
  bool holds_weights = false;
  int64_t unpacked_weights = 0;
  int64_t repeated_weights = 0;
  std::unordered_map<const void*, int> packed_constants;  // To the subgraph that first packed each.
  std::unordered_map<uint64_t, AccountId> tensor_accounts;  // By owner, subgraph and tensor.
  std::array<KnownTensor, 16> latest_tensors;               // Of those, by owner, folded.
};

struct NodeState {
  // 0 until the phase's first call.
  OwnerId& OwnerOf(Phase phase) { return owners[static_cast<size_t>(phase)]; }
  OwnerId OwnerOf(Phase phase) const { return owners[static_cast<size_t>(phase)]; }

  OwnerRecord* invoke_record = nullptr;  // Spares each call the search of the table.
  std::array<OwnerId, kPhaseCount> owners{};
  BlobId name = 0;  // 0: not known yet.
  int16_t builtin_code = 0;
  bool is_wrapped = false;
};

// The node whose init is running.
struct NodeInInit {
  const ThreadState* thread = nullptr;  // Null: there is none.
  size_t index = 0;
  const void* temporaries = nullptr;  // Null if the block map does not have them.
  int64_t held_before = 0;            // By its owner, if it may be a delegate's.
};

// The delegate that is handing over its kernel.
struct IncomingDelegate {
  BlobId name = 0;    // 0: there is none.
  OwnerId owner = 0;  // Of its own prepare, and of its first node's init.
};

struct ArenaBlock {
  uintptr_t address = 0;
  int64_t bytes = 0;
};

struct InputSize {
  int64_t bytes = -1;
  int64_t workspace_bytes = 0;  // What the delegates held for it.
  Shape shape;
};

// A block of the runtime's whose free tfmon waits for.
struct WatchedBlock {
  const void* address = nullptr;   // Null: none, or it has been freed.
  Block block;                     // What the block map held for it.
  bool is_before_wrapper = false;  // Seen on its way to the program's free, and not in the map.
};

// What Graph::Reset clears.
struct GraphState {
  GraphStage stage = GraphStage::kEnded;  // Only PlanSizes changes it.
  SubgraphReader reader;
  std::vector<NodeState> nodes;
  Interpreter* interpreter = nullptr;
  Runtime* runtime = nullptr;
  OwnerRecord* owner = nullptr;
  OwnerId owner_id = 0;
  Subgraph* record = nullptr;  // Looked up when first needed.
  int index = 0;

  NodeInInit in_init;
  uintptr_t nodes_start = 0;  // Of the runtime's vector, when it last got a node.
  size_t settled_nodes = 0;   // Those before this index have been named, and wrapped.
  bool HasUnsettledNodes() const {
    return Load(settled_nodes) != reader.NodeCount() || Load(runtime->layout.plan) == 0;
  }

  uint64_t invokes = 0;
  bool has_unwrapped_nodes = false;
  bool has_marked_calls = false;  // Between its ops, any other allocation is the application's.
  bool has_delegate = false;
  bool was_prepared = false;  // Since its last invoke ended.
  bool arena_grew = false;    // The same.
  size_t first_node = 0;      // These two are of the invoke under way.
  size_t last_wrapped_node = 0;
  size_t free_cursor = 0;

  // The two signs of its end: see graph_registry.h.
  WatchedBlock first_freed;
  WatchedBlock last_freed;
  bool HasBegunToEnd() const { return Load(stage) == GraphStage::kEnded; }
  // A wrapper's free that tfmon does not precede might keep the sign to itself.
  bool IsKnownAlive() const { return !HasBegunToEnd() && runtime->is_redirected; }

  // For catching a delegate: see delegates.h.
  void* forbidden_replace_nodes = nullptr;
  size_t plan_bytes = 0;
  bool IsPlanSizeKnown() const {
    const GraphStage now = Load(stage);
    return now == GraphStage::kBuilding || now == GraphStage::kReady;
  }
  bool AwaitsDelegate() const { return Load(stage) <= GraphStage::kChanging; }
  IncomingDelegate incoming;
  const void* first_delegate = nullptr;

  ArenaBlock head;
  ArenaBlock tail;
  int64_t head_bytes_before = 0;
  uint64_t invokes_at_growth = 0;
  int64_t largest_arenas_bytes = 0;
  InputSize first_input;
  InputSize largest_input;
  int64_t latest_input_bytes = -1;

  // For its layers. All but the first change only with the registry locked.
  bool is_described = false;
  bool has_missed_calls = false;  // Of a partition's, as during a pause.
  bool knows_unpackers = false;
  std::map<size_t, Partition> partitions;  // By node.
  DenseMap<int, int> unpackers;            // See UnpackerOf.
  DenseSet<int> copied_tensors;            // Those whose copy a partition has claimed.
  std::vector<NamedRange> buffers;  // What its tensors use that the runtime did not allocate.
};

// Other threads read these two without the lock, to learn that their pointer is stale.
struct Graph : GraphState {
  const abi::Context* context = nullptr;  // Null while the Graph waits to be reused.
  uint32_t generation = 0;
  Steps steps;

  void Reset() {
    steps.Clear();
    Store(context, nullptr);
    Store(generation, generation + 1);
    static_cast<GraphState&>(*this) = {};
  }
};

// These two give what a scope of the kernel route has been opened for, or null.
inline Graph* GraphOf(const Scope& scope) { return static_cast<Graph*>(scope.subject); }
inline const abi::Node* NodeOf(const Scope& scope) {
  return static_cast<const abi::Node*>(scope.detail);
}

}  // namespace tfmon
