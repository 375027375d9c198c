#include "hooks/inspect/runtime/interpreters.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <map>

#include "buffer/os/kernel_copier.h"
#include "buffer/os/process_maps.h"
#include "hooks/attach/nodes.h"
#include "hooks/graph/graph_registry.h"
#include "hooks/graph/model_file.h"
#include "hooks/graph/model_table.h"
#include "hooks/graph/tensor_names.h"
#include "hooks/inspect/runtime/mapped_files.h"
#include "hooks/inspect/runtime/mirrored_heap.h"
#include "hooks/inspect/runtime/xnnpack_blocks.h"
#include "hooks/model/arena_plan.h"
#include "hooks/model/holdings.h"
#include "hooks/model/subgraph_stats.h"
#include "hooks/model/weights.h"
#include "hooks/tflite/subgraph_search.h"
#include "hooks/xnnpack/delegate_calls.h"

namespace tfmon::inspect {
namespace {

AddressRange BytesAt(const void* start, size_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(start);
  return {begin, begin + bytes};
}

struct FoundSubgraph {
  uint64_t address = 0;  // In the target.
  const abi::Context* context = nullptr;
  Runtime runtime;

  SubgraphReader reader() const { return {*context, runtime.layout}; }
};

class InterpreterReader {
 public:
  InterpreterReader(const Target& target, const HeapIndex& index, Claims& claims,
                    volatile uint64_t& subject)
      : target_(target),
        claims_(claims),
        subject_(subject),
        mirror_(target),
        heap_(mirror_, index, claims),
        files_(target, mirror_) {}

  InterpretersOutcome ReadAll(const std::set<uint64_t>& candidates) {
    files_.ClaimData(claims_);
    std::map<const void*, std::map<int, FoundSubgraph*>> interpreters;
    for (const uint64_t address : candidates) {
      subject_ = address;
      if (FoundSubgraph* found = Recognise(address))
        interpreters[found->reader().InterpreterKey()][found->reader().Index()] = found;
    }
    // A subgraph without nodes fails too, so only a runtime in which all have failed is unknown.
    for (const FoundSubgraph& found : subgraphs_) failed_checks_.erase(found.runtime.key);
    for (const auto& [runtime, check] : failed_checks_) {
      g_recorder.storage.Note(check);
      g_recorder.storage.Note(Limitation::kUnknownLayout);
      g_recorder.storage.Note(Limitation::kInterpretersUnread);
    }
    for (const auto& [key, subgraphs] : interpreters) {
      ReadInterpreter(subgraphs);
      mirror_.Drop();
    }
    subject_ = 0;
    for (const auto& [model, runtime_code] : runtimes_of_models_)
      files_.RecordSurroundings(model, runtime_code);
    if (mirror_.has_missed_file()) g_recorder.storage.Note(Limitation::kFilesMissing);
    return outcome_;
  }

 private:
  // A Subgraph's destructor leaves nearly all of it in place, but takes each tensor's shape away.
  bool HasLiveTensors(std::span<const abi::Tensor> tensors) const {
    const AddressRange array = BytesAt(tensors.data(), tensors.size_bytes());
    if (array.begin % kWord != 0 || heap_.IsNewerThanWalk(array)) return false;
    KernelCopier copier;
    const auto first =
        copier.ViewItems<abi::Tensor>(array.begin, std::min<size_t>(tensors.size(), 16));
    return std::ranges::any_of(first, [&](const abi::Tensor& tensor) {
      const auto rank = KernelCopier().Read(tensor.dims);
      return rank && rank->size >= 0 && rank->size <= 2 * Shape::kMaxRank;
    });
  }

  FoundSubgraph* Recognise(uint64_t address) {
    const uintptr_t local = mirror_.ToLocal(address);
    KernelCopier copier;
    const std::optional<SubgraphCandidate> candidate = CandidateAt(copier, local);
    if (!candidate || heap_.IsNewerThanWalk({local, local + kLeastSubgraphBytes}) ||
        !HasLiveTensors(TensorsOf(candidate->copy)))
      return nullptr;
    MappedBlocks mapped;
    const std::optional<LoggedBlock> block = heap_.BlockAt(local);
    if (block) mapped.Add(local, block->bytes);
    const auto layout = FindLayoutOfBuiltSubgraph(g_recorder.blocks, candidate->context);
    const void* key = candidate->copy.resize_tensor;
    if (const auto* check = std::get_if<Limitation>(&layout)) {
      if (*check != Limitation::kSubgraphsNotFound && *check != Limitation::kTensorsNotFound)
        failed_checks_[key] = *check;
      return nullptr;
    }
    outcome_.has_other_allocator = outcome_.has_other_allocator || !heap_.BlockHolding(local);
    const LoadedObject* object = ObjectAt(files_.objects(), key);
    return &subgraphs_.emplace_back(
        FoundSubgraph{address,
                      candidate->context,
                      {.key = key,
                       .code = object != nullptr ? object->extent() : MappedExtentOf(key),
                       .has_layout = true,
                       .layout = std::get<SubgraphLayout>(layout)}});
  }

  // For a library whose file is missing.
  AddressRange MappedExtentOf(const void* code) const {
    const TargetRegion* holder = RegionOf(code);
    AddressRange extent;
    for (const TargetRegion& region : target_.regions()) {
      if (holder == nullptr || region.name != holder->name) continue;
      if (extent.begin == 0) extent.begin = mirror_.ToLocal(region.range.begin);
      extent.end = mirror_.ToLocal(region.range.end);
    }
    return extent;
  }

  const TargetRegion* RegionOf(const void* address) const {
    return target_.RegionAt(mirror_.ToTarget(reinterpret_cast<uintptr_t>(address)));
  }

  // The library knows a model by its tensors as they were loaded. Since then, ops have added their
  // own, shapes have changed, and the program may have unmapped the model.
  std::vector<abi::Tensor> TensorsAsLoaded(const SubgraphReader& reader, AddressRange model) const {
    std::vector<abi::Tensor> tensors(reader.Tensors().begin(), reader.Tensors().end());
    const std::vector<uint64_t> elements = ElementCountsIn(model, reader.Index());
    if (!elements.empty() && elements.size() <= tensors.size()) tensors.resize(elements.size());
    // An old XNNPACK makes a constant of what it has unpacked.
    for (size_t node = 0; node < reader.NodeCount(); ++node) {
      for (const size_t output : abi::Items(reader.NodeAt(node).outputs)) {
        if (output < tensors.size()) tensors[output].allocation_type = abi::kInArena;
      }
    }
    for (size_t index = 0; index < tensors.size(); ++index) {
      auto& tensor = tensors[index];
      if (!mirror_.Has(BytesAt(tensor.name, 1))) tensor.name = nullptr;
      if (!mirror_.Has(BytesAt(tensor.data, std::max<size_t>(tensor.bytes, 1))))
        tensor.data = nullptr;
      if (tensor.allocation_type != abi::kConstant && index < elements.size())
        tensor.bytes = elements[index] * abi::ElementBytesOf(tensor.type);
    }
    return tensors;
  }

  ModelState& FindModel(const FoundSubgraph& first, Interpreter& interpreter) {
    const SubgraphReader reader = first.reader();
    MappedBlocks mapped;
    const auto constant = std::ranges::find_if(reader.Tensors(), [&](const abi::Tensor& tensor) {
      return tensor.allocation_type == abi::kConstant && tensor.data != nullptr &&
             mirror_.Has(BytesAt(tensor.allocation, kLargestAllocation));
    });
    if (constant != reader.Tensors().end())
      mapped.Add(reinterpret_cast<uintptr_t>(constant->allocation), kLargestAllocation);
    const AddressRange bytes = FindModelBytes(reader.Tensors());
    const std::vector<abi::Tensor> tensors = TensorsAsLoaded(reader, bytes);
    const abi::Context as_loaded{
        .tensor_count = tensors.size(), .tensors = tensors.data(), .impl = reader.subgraph()};
    const SubgraphReader loaded(as_loaded, first.runtime.layout);
    // A model in a buffer is hashed only if its pages are present.
    const TargetRegion* holder = RegionOf(reinterpret_cast<const void*>(bytes.begin));
    if (holder != nullptr && !holder->IsFile() && bytes.size() <= kMostHashedBytes)
      mirror_.Load(bytes);
    ModelIdentity identity = IdentifyModel(loaded);
    Region file;
    if (const TargetRegion* region = RegionOf(identity.inside);
        region != nullptr && region->IsFile())
      file = {.is_writable = region->is_writable, .name = region->name};
    identity.region = &file;
    ModelState& model = models_.Find(identity, loaded);
    if (model.id == kNoModel) _exit(Mirror::kUnreadableStatus);
    g_recorder.storage.model(model.id).parsed_bytes = {};
    interpreter.model_bytes = identity.bytes;
    if (identity.mapping) {
      claims_.model_files.insert(file.name);
    } else if (file.name.empty()) {
      ClaimBuffer({identity.bytes, Detail::kModelBuffer}, model.id);
    } else {
      heap_.Claim(identity.bytes, Part::kModelMappings, Detail::kLinkedModel, model.id);
    }
    return model;
  }

  // The program's buffers stay in the part that they lie in.
  void ClaimBuffer(const NamedRange& buffer, ModelId model) {
    const TargetRegion* region = RegionOf(reinterpret_cast<const void*>(buffer.range.begin));
    if (region == nullptr) return;
    if (buffer.detail == Detail::kNone) {
      if (region->IsFile() &&
          ObjectAt(files_.objects(), reinterpret_cast<const void*>(buffer.range.begin)) == nullptr)
        claims_.model_files.insert(region->name);
      return;
    }
    const Part part = heap_.BlockHolding(buffer.range.begin) ? Part::kApplicationHeap
                      : region->IsFile()                     ? Part::kOtherFiles
                                                             : Part::kOtherAnonymous;
    heap_.Claim(buffer.range, part, buffer.detail, model);
  }

  void ReadInterpreter(const std::map<int, FoundSubgraph*>& subgraphs) {
    const FoundSubgraph& first = *subgraphs.begin()->second;
    subject_ = first.address;
    Interpreter& interpreter = interpreters_.emplace_back();
    ModelState& model = *(interpreter.model = &FindModel(first, interpreter));
    ++model.live_interpreters;
    Header& header = g_recorder.header();
    ++header.cycles.interpreters_created;
    ++g_recorder.storage.model(model.id).cycles.interpreters_created;
    header.route = Route::kKernels;
    header.runtimes_found = 1;
    if (const TargetRegion* code = RegionOf(first.runtime.key))
      header.runtime_path = g_recorder.catalog.InternName(code->name);
    runtimes_of_models_[model.id] = first.runtime.key;
    // The subgraphs share buffers, so all are claimed before any delegate's blocks are sought.
    for (const auto& [index, found] : subgraphs) {
      subject_ = found->address;
      interpreter.graphs.resize(index + 1);
      interpreter.graphs[index] = &AddGraph(*found, interpreter);
    }
    for (const auto& [index, found] : subgraphs) {
      subject_ = found->address;
      DescribeGraph(*interpreter.graphs[index]);
      if (HasChanged(*found)) outcome_.has_changed = true;
    }
  }

  // Whether its tensors, nodes or plan are no longer where they were read from.
  bool HasChanged(const FoundSubgraph& found) const {
    const SubgraphLayout& layout = found.runtime.layout;
    const std::span<const uintptr_t> words = found.reader().Words();
    return std::ranges::any_of(
        std::array{layout.context, layout.nodes, layout.plan}, [&](size_t first) {
          const auto now = target_.Read<std::array<uint64_t, 3>>(found.address + first * kWord);
          return !now || !std::ranges::equal(*now, words.subspan(first, 3), {},
                                             [&](uint64_t word) { return mirror_.ToLocal(word); });
        });
  }

  // The library's readers trust a runtime's lists, as a damaged core's must not be.
  static void RequireIndicesBelow(std::span<const int> indices, size_t limit) {
    constexpr size_t kMostIndices = 1 << 20;
    if (indices.size() > kMostIndices || std::ranges::any_of(indices, [&](int index) {
          return index < -1 || index >= static_cast<int64_t>(limit);
        }))
      _exit(Mirror::kUnreadableStatus);
  }

  OwnerId OwnerOf(const Graph& graph, size_t node, Phase phase) const {
    const NodeState& state = graph.nodes[node];
    return g_recorder.catalog.FindOwner(
        {state.builtin_code == abi::kDelegate ? OwnerKind::kDelegate : OwnerKind::kOp,
         graph.interpreter->model->id, graph.index, static_cast<int32_t>(node), phase, state.name});
  }

  Graph& AddGraph(FoundSubgraph& found, Interpreter& interpreter) {
    Graph& graph = graphs_.emplace_back();
    const ModelId model = interpreter.model->id;
    graph.context = found.context;
    graph.reader = found.reader();
    graph.interpreter = &interpreter;
    graph.runtime = &found.runtime;
    graph.index = graph.reader.Index();
    graph.owner_id = g_recorder.catalog.FindOwner(
        {.kind = OwnerKind::kSubgraph, .model = model, .subgraph = graph.index});
    graph.owner = &g_recorder.storage.owner(graph.owner_id);
    for (size_t index = 0; index < graph.reader.NodeCount(); ++index) {
      const abi::Node& node = graph.reader.NodeAt(index);
      for (const abi::IntArray* tensors : {node.inputs, node.outputs, node.temporaries})
        RequireIndicesBelow(abi::Items(tensors), graph.reader.Tensors().size());
      const abi::Registration registration = graph.reader.CopyOfRegistration(index);
      NodeState& state = graph.nodes.emplace_back();
      state.name = NameOfKernel(registration, found.runtime);
      state.builtin_code = static_cast<int16_t>(registration.builtin_code);
      state.OwnerOf(Phase::kInit) = OwnerOf(graph, index, Phase::kInit);
      g_recorder.storage.owner(state.OwnerOf(Phase::kInit)).is_builtin =
          state.builtin_code != abi::kCustom && state.builtin_code != abi::kDelegate ? 1 : 0;
    }
    graph.settled_nodes = graph.nodes.size();
    if (std::ranges::all_of(graph.reader.Tensors(), [&](const abi::Tensor& tensor) {
          return tensor.name == nullptr || mirror_.Has(BytesAt(tensor.name, 1));
        }))
      ReadTensorNames(graph);
    ClaimArenas(graph);
    ClaimDynamicTensors(graph);
    NoteHoldings(graph);
    for (const NamedRange& buffer : graph.buffers) ClaimBuffer(buffer, model);
    return graph;
  }

  void ClaimArenas(Graph& graph) {
    for (const auto& [kind, found] : FindArenas(graph)) {
      const AddressRange range{found.address, static_cast<uintptr_t>(found.address + found.bytes)};
      if (!mirror_.Has(range)) continue;
      (kind == AccountKind::kArenaHead ? graph.head : graph.tail) = found;
      outcome_.has_changed = outcome_.has_changed || heap_.IsNewerThanWalk(range);
      heap_.Claim(range, Part::kArenas, Detail::kNone, graph.interpreter->model->id);
      Charge(g_recorder.catalog.FindAccount(graph.owner_id, kind), found.bytes);
    }
  }

  void ClaimDynamicTensors(const Graph& graph) {
    std::map<int, size_t> makers;
    for (const int index : graph.reader.Plan()) {
      const abi::Node& node = graph.reader.NodeAt(index);
      for (const abi::IntArray* tensors : {node.outputs, node.temporaries}) {
        for (const int tensor : abi::Items(tensors)) makers.emplace(tensor, index);
      }
    }
    for (int index = 0; index < std::ssize(graph.reader.Tensors()); ++index) {
      const abi::Tensor& tensor = graph.reader.Tensors()[index];
      if (!tensor.IsDynamic() || tensor.bytes == 0 ||
          !heap_.Claim(BytesAt(tensor.data, tensor.bytes), Part::kDynamicTensors, Detail::kNone,
                       graph.interpreter->model->id))
        continue;
      const auto maker = makers.find(index);
      const OwnerId owner =
          maker != makers.end() ? OwnerOf(graph, maker->second, Phase::kInvoke) : graph.owner_id;
      const AccountId id = g_recorder.catalog.FindAccount(owner, AccountKind::kTensor,
                                                          NameOfTensor(graph, index), index);
      const auto bytes = static_cast<int64_t>(tensor.bytes);
      Charge(id, bytes);
      Account& account = g_recorder.storage.account(id);
      if (bytes > account.largest_block) account.shape = abi::SettledShapeOf(tensor);
      account.largest_block = std::max(account.largest_block, bytes);
    }
  }

  // A variable is an object that holds a dynamic tensor, in a hash map that the Subgraph points to.
  void ClaimVariables(const Graph& graph, Part part) {
    constexpr size_t kMapWords = 7;
    const auto claim_in = [&](const LoggedBlock& object) {
      for (size_t word = 1; object.bytes <= 2 * sizeof(abi::Tensor) &&
                            word * kWord + sizeof(abi::Tensor) <= object.bytes;
           ++word) {
        const auto& tensor = *reinterpret_cast<const abi::Tensor*>(&object.Words()[word]);
        const auto data = heap_.BlockAt(reinterpret_cast<uintptr_t>(tensor.data));
        if (data && tensor.IsDynamic() && tensor.bytes <= data->bytes)
          heap_.Claim(BytesAt(tensor.data, tensor.bytes), part, Detail::kVariables,
                      graph.interpreter->model->id);
      }
    };
    std::set<uintptr_t> seen;
    for (const uintptr_t map : graph.reader.Words().subspan(graph.runtime->layout.siblings)) {
      KernelCopier copier;
      for (const uintptr_t head : copier.ViewItems<uintptr_t>(map, kMapWords)) {
        for (auto node = heap_.BlockAt(head);
             node && node->bytes <= kMapWords * kWord && seen.insert(node->address).second;
             node = heap_.BlockAt(node->Words()[0])) {
          for (const uintptr_t word : node->Words()) {
            if (const auto object = heap_.BlockAt(word)) claim_in(*object);
          }
        }
      }
    }
  }

  // The only file that XNNPACK maps is its weight cache.
  void NoteWeightCache(const abi::Node& node) {
    for (const LoggedBlock& block : BlocksOfDelegate(heap_, node)) {
      for (const uintptr_t word :
           block.Words().first(std::min<size_t>(block.Words().size(), 256))) {
        const TargetRegion* region = RegionOf(reinterpret_cast<const void*>(word));
        if (region != nullptr && region->IsFile() && region->range.begin == mirror_.ToTarget(word))
          claims_.weight_caches.insert(region->name);
      }
    }
  }

  void DescribeGraph(Graph& graph) {
    const auto has_variable = [&](int node) {
      return graph.nodes[node].builtin_code == abi::kVarHandle ||
             graph.nodes[node].builtin_code == abi::kAssignVariable;
    };
    RequireIndicesBelow(graph.reader.Plan(), graph.nodes.size());
    const std::vector<int> plan(graph.reader.Plan().begin(), graph.reader.Plan().end());
    if (std::ranges::count(plan, -1) != 0) _exit(Mirror::kUnreadableStatus);
    if (std::ranges::count(graph.nodes, abi::kVarHandle, &NodeState::builtin_code) != 0)
      ClaimVariables(graph, std::ranges::any_of(plan, has_variable) ? Part::kApplicationHeap
                                                                    : Part::kDelegateWorkspace);
    // A signature that was never prepared has no memory for its inputs.
    bool has_all_plans =
        graph.head.bytes != 0 || std::ranges::any_of(graph.reader.Inputs(), [&](int input) {
          return graph.reader.TensorAt(input) != nullptr &&
                 graph.reader.TensorAt(input)->data != nullptr;
        });
    for (const int index : plan) {
      const NodeState& state = graph.nodes[index];
      if (state.builtin_code != abi::kDelegate) continue;
      const std::span<const int> replaced = abi::NodesReplacedBy(graph.reader.NodeAt(index));
      RequireIndicesBelow(replaced, graph.nodes.size());
      if (std::ranges::count(replaced, -1) != 0) _exit(Mirror::kUnreadableStatus);
      graph.has_delegate = true;
      PartitionOutcome partition;
      // Without its library's file, a delegate has no name.
      if (IsXnnpack(state.name) || mirror_.has_missed_file()) {
        partition = RecoverPartition(heap_, graph, index);
        NoteWeightCache(graph.reader.NodeAt(index));
        has_all_plans =
            has_all_plans && (partition.has_plan || graph.partitions[index].layers.empty());
      }
      (partition.is_read ? outcome_.has_read_delegate : outcome_.has_unread_delegate) = true;
      outcome_.has_changed = outcome_.has_changed || partition.has_changed;
      OnDelegateNodeAdded(graph, state.OwnerOf(Phase::kInit), replaced, partition.setup_bytes);
    }
    // A subgraph's scratch and live bytes count as known once it has an owner of this phase.
    if (has_all_plans) OwnerOf(graph, plan[0], Phase::kPrepare);
    NoteUnpackedWeights(graph);
    DescribeAsFound(graph);
  }

  const Target& target_;
  Claims& claims_;
  volatile uint64_t& subject_;
  Mirror mirror_;
  MirroredHeap heap_;
  MappedFiles files_;
  InterpretersOutcome outcome_;
  std::deque<FoundSubgraph> subgraphs_;
  std::map<const void*, Limitation> failed_checks_;  // By runtime.
  ModelTable models_;
  std::deque<Interpreter> interpreters_;
  std::deque<Graph> graphs_;
  std::map<ModelId, const void*> runtimes_of_models_;
};

}  // namespace

// Lists' heads point back at themselves too, but not after a count and a function.
void SubgraphCandidates::Search(uint64_t address, std::span<const uint64_t> words) {
  constexpr uint64_t kBytes = sizeof(uint64_t);
  constexpr uint64_t kImplWord = offsetof(abi::Context, impl) / kWord;
  constexpr uint64_t kLeastDistance = (kFirstContextWord + kImplWord) * kBytes;
  constexpr uint64_t kMostTensors = 1 << 24;
  for (size_t index = 0; index < words.size(); ++index) {
    const uint64_t place = address + index * kBytes;
    if (place - words[index] - kLeastDistance > (kLastContextWord - kFirstContextWord) * kBytes)
        [[likely]]
      continue;
    const auto word_before = [&](size_t distance) {
      return index >= distance ? words[index - distance]
                               : target_.Read<uint64_t>(place - distance * kBytes).value_or(0);
    };
    if (word_before(kImplWord) - 1 >= kMostTensors) continue;
    const TargetRegion* code = target_.RegionAt(word_before(kImplWord - 1));
    if (code != nullptr && code->IsFile() && !code->is_writable) addresses_.insert(words[index]);
  }
}

InterpretersOutcome ReadInterpreters(const Target& target, const HeapIndex& heap,
                                     const std::set<uint64_t>& candidates, Claims& claims,
                                     volatile uint64_t& subject) {
  const Lock lock(g_graphs.mutex());
  return InterpreterReader(target, heap, claims, subject).ReadAll(candidates);
}

}  // namespace tfmon::inspect
