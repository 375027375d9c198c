#include "hooks/micro/arena_reader.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "hooks/micro/micro_model.h"

namespace tfmon::micro {
namespace {

// The fields of Micro's structures, in words.
enum MicroAllocatorWord : uint8_t {
  kOptionsAllocator = 3,
  kPlanner,
  kIsAllocating,
  kScratchCount,
  kScratchRequests,
  kHeadUsage,
  kRecorder,  // This and the next are a RecordingMicroAllocator's.
  kRecords,
};
enum NodeWord : uint8_t { kNodeInputs, kNodeOutputs, kUserData = 3, kBuiltinData };
// Without TF_LITE_STATIC_MEMORY, a node has one more field before its user data, and two after.
constexpr uint64_t kShortNodeWords = 8;
constexpr uint64_t kLongNodeWords = 11;
enum EvalTensorWord : uint8_t { kData, kDimensions, kEvalTensorWords = 3 };
constexpr uint64_t kQuantizationWords = 3;
constexpr uint64_t kMostTensorBytes = 128;  // Of a TfLiteTensor.

constexpr uint64_t kBufferAlignment = 16;
// Micro keeps room for this many more scratch requests than it has.
constexpr uint64_t kSpareRequests = 12;
// The greedy planner has five arrays with an item for each buffer. The first item has 16 bytes.
constexpr uint64_t kPlannerBytesForABuffer = 40;
constexpr uint64_t kRequirementBytes = 16;
constexpr uint64_t kLinearPlannerWords = 1024;

// These bound the work on damaged memory, and are far above what a microcontroller can run.
constexpr uint64_t kMostItems = 1 << 16;
constexpr uint64_t kLargestModel = 64 << 20;
constexpr uint64_t kMostScannedTail = 64 << 20;
constexpr int kMostRank = 16;
constexpr size_t kLongestTensorName = 512;

uint64_t AlignDown(uint64_t value, uint64_t to = kBufferAlignment) { return value & (0 - to); }
uint64_t AlignUp(uint64_t value, uint64_t to = kBufferAlignment) {
  return AlignDown(value + to - 1, to);
}
int64_t Signed(uint64_t value) { return static_cast<int64_t>(value); }

size_t MostItemsIn(const Arena& arena) {
  return std::min((arena.end - arena.tail) / (kEvalTensorWords * arena.pointer_bytes), kMostItems);
}

// While an op is prepared, each look at one of its tensors takes a TfLiteTensor from the arena's
// free room. Micro's reference kernels look once at each, except for these.
int LooksAt(int op_code, bool is_input, size_t place, bool is_quantized) {
  enum : uint8_t { kConcatenation = 2, kConv = 3, kDepthwiseConv = 4, kReshape = 22, kTanh = 28 };
  enum : uint8_t { kMaximum = 55, kMinimum = 57, kTransposeConv = 67 };
  enum : uint8_t { kMean = 40, kSum = 74, kReduceMax = 82, kReduceMin = 89, kReduceAll = 140 };
  const auto is_input_at = [&](size_t wanted) { return is_input && place == wanted; };
  switch (op_code) {
    case kMaximum:
    case kMinimum:
      return 0;
    case kReshape:
      return is_input_at(1) ? 0 : 1;
    case kConcatenation:
    case kTanh:
      return is_input_at(0) ? 2 : 1;
    case kConv:
    case kDepthwiseConv:
      return is_input_at(2) ? 1 : 2;
    case kTransposeConv:
      if (is_input_at(0)) return 0;
      return (is_input_at(3) ? 0 : 1) + (is_quantized ? 1 : 0);
    case kMean:
    case kSum:
    case kReduceMax:
    case kReduceMin:
    case kReduceAll:
      return 2;
    default:
      return 1;
  }
}

class ArenaReader {
 public:
  ArenaReader(const ByteSource& memory, const Arena& arena, const StoreBlob& store)
      : memory_(memory), arena_(arena), word_(arena.pointer_bytes), store_(store) {}

  MicroArena Read(std::string_view model_file) {
    result_.given_bytes = Signed(arena_.end - arena_.start);
    result_.head_bytes = result_.tail_bytes = result_.smallest_bytes = kUnknown;
    result_.kinds.fill({kUnknown, kUnknown, kUnknown});
    result_.fullest_op = result_.prepared_op = -1;
    result_.pointer_bytes = word_;
    const BytesAt file(model_file);
    result_.doubt = Explain(model_file.empty() ? nullptr : &file);
    return result_;
  }

 private:
  struct Placed {
    uint64_t data = 0;
    uint64_t dimensions = 0;
    uint64_t bytes = 0;
  };

  uint64_t Word(uint64_t object, uint64_t place = 0) const {
    return memory_.Number(object + place * word_, word_);
  }
  uint64_t Field(MicroAllocatorWord place) const { return Word(arena_.micro_allocator, place); }
  uint64_t NodeData(size_t op, NodeWord place) const {
    return Word(nodes_[op], place + (node_words_ == kLongNodeWords ? 1 : 0));
  }
  bool IsInHead(uint64_t address) const { return arena_.start <= address && address < arena_.head; }
  bool IsInTail(uint64_t address) const { return arena_.tail <= address && address < arena_.end; }
  // A resource's handle points into the tail too, at its op's data.
  bool IsVariableInTail(size_t tensor) const {
    return model_.tensors[tensor].is_variable && IsInTail(placed_[tensor].data);
  }
  uint64_t RequestBytes() const { return word_ + 2 * sizeof(int32_t); }
  // Where the free room began until the head was planned.
  uint64_t EndOfRequests() const {
    return Field(kScratchRequests) + (result_.scratch_buffers + kSpareRequests) * RequestBytes();
  }

  // Before it plans, Micro lists every tensor and then every scratch buffer in that room. An entry
  // has a size, the address of the pointer to set, the first and last times, and two more fields.
  uint64_t ListedAt(uint64_t entry) const {
    return EndOfRequests() + model_.graphs.size() * word_ + entry * (2 * word_ + 16);
  }

  MicroDoubt Explain(const ByteSource* file) {
    const uint64_t options_allocator = Field(kOptionsAllocator);
    if (options_allocator == 0 || (Field(kIsAllocating) & 0xFF) == 1)
      return MicroDoubt::kUnfinished;
    if (!IsInTail(options_allocator) || options_allocator > arena_.micro_allocator ||
        Field(kHeadUsage) != arena_.head - AlignUp(arena_.start) ||
        Field(kScratchRequests) != AlignUp(arena_.start, word_) ||
        Field(kScratchCount) > MostItemsIn(arena_))
      return MicroDoubt::kCheckFailed;
    result_.head_bytes = Signed(arena_.head - arena_.start);
    result_.tail_bytes = Signed(arena_.end - arena_.tail);
    result_.scratch_buffers = Field(kScratchCount);
    result_.is_recording = Field(kRecorder) == arena_.allocator;
    if (result_.is_recording != 0) ReadRecordedKinds();
    if (HasEarlierModel()) return MicroDoubt::kSharedAllocator;
    if (file != nullptr ? !Fits(*file, 0, false) : !FindModel())
      return file != nullptr ? MicroDoubt::kOtherModel : MicroDoubt::kModelNotFound;
    if (!FindInputs()) return MicroDoubt::kCheckFailed;
    if (!FollowInputsAndOutputs()) {
      // The last of them found no room, so these two are not the model's.
      result_.head_bytes = result_.tail_bytes = kUnknown;
      return MicroDoubt::kUnfinished;
    }
    ShareOutTail();
    if (!ReadPlan()) return MicroDoubt::kCheckFailed;
    if (result_.is_recording != 0 && !AgreesWithRecords()) return MicroDoubt::kCheckFailed;
    if (result_.is_recording == 0) result_.kinds = kinds_;
    StoreTables();
    return FindSmallest();
  }

  // A build with compression has one more record, before that of the ops' data.
  void ReadRecordedKinds() {
    const bool has_compression = Field(kPlanner) - arena_.micro_allocator >=
                                 (kRecords + 3 * (kAllocationKindCount + 1)) * word_;
    for (size_t kind = 0; kind < kAllocationKindCount; ++kind) {
      const size_t place = kind == kOpData && has_compression ? kind + 1 : kind;
      const uint64_t record = arena_.micro_allocator + (kRecords + 3 * place) * word_;
      result_.kinds[kind] = {Signed(Word(record, 1)), Signed(Word(record)),
                             Signed(Word(record, 2))};
    }
  }

  bool AgreesWithRecords() {
    // A program may have asked for more tensors and buffers since, but not for more of these.
    for (const AllocationKind kind : {kEvalTensors, kNodes, kVariables}) {
      if (result_.kinds[kind].requested_bytes == kinds_[kind].requested_bytes) continue;
      result_.kinds.fill({kUnknown, kUnknown, kUnknown});
      return false;
    }
    return true;
  }

  // Each model has an allocator of options, which is a table of methods and a pointer.
  bool HasEarlierModel() const {
    const uint64_t latest = Field(kOptionsAllocator);
    const uint64_t end = std::min(arena_.micro_allocator, latest + kMostScannedTail);
    for (uint64_t at = latest + word_; at < end; at += word_) {
      if (Word(at, 1) == arena_.allocator + word_ && Word(at) == Word(latest)) return true;
    }
    return false;
  }

  // The words below the allocator of options lead to nodes, and those to vectors in the model.
  uint64_t AddressInModel() const {
    constexpr uint64_t kTriedWords = 12;
    for (uint64_t below = 1; below <= kTriedWords; ++below) {
      const uint64_t nodes = Word(Field(kOptionsAllocator) - below * word_);
      const uint64_t outputs = IsInTail(nodes) ? Word(nodes, kNodeOutputs) : 0;
      if (outputs != 0 && (outputs < arena_.start || outputs >= arena_.end) && Word(nodes) != 0 &&
          !IsInHead(Word(nodes)) && !IsInTail(Word(nodes)))
        return outputs;
    }
    return 0;
  }

  // Searches backwards, a piece at a time, for the identifier that follows a model's first word.
  bool FindModel() {
    constexpr uint64_t kPieceBytes = 4096;
    constexpr int kMostAttempts = 8;
    const uint64_t inside = AddressInModel();
    std::string piece(kPieceBytes, '\0');
    int attempts = 0;
    for (uint64_t at = AlignDown(inside, kPieceBytes);
         inside - at < kLargestModel && memory_.Copy(at, piece.data(), piece.size());
         at -= kPieceBytes) {
      for (size_t found = piece.find("TFL3"); found != std::string::npos;
           found = piece.find("TFL3", found + 1)) {
        if (Fits(memory_, at + found - 4, true)) return true;
        if (++attempts == kMostAttempts) return false;
      }
    }
    return false;
  }

  // Whether every node and every tensor of the arena points where this model says that it should.
  bool Fits(const ByteSource& source, uint64_t start, bool is_in_place) {
    std::optional<Model> parsed = ParseModel(source, start, MostItemsIn(arena_));
    if (!parsed) return false;
    model_ = std::move(*parsed);
    // With compression, each subgraph has a third pointer.
    for (const uint64_t words : {2, 3}) {
      const uint64_t table = Field(kOptionsAllocator) - model_.graphs.size() * words * word_;
      if (FitsNodes(table, words) && (shift_ == 0 || !is_in_place) && FitsTensors(table, words))
        return true;
    }
    return false;
  }

  bool FitsNodes(uint64_t table, uint64_t words) {
    // The first subgraph's nodes end where the last one's tensors begin.
    const uint64_t bytes = Word(table, (model_.graphs.size() - 1) * words + 1) - Word(table);
    const uint64_t count = model_.graphs[0].op_count;
    node_words_ = bytes == count * kLongNodeWords * word_ ? kLongNodeWords : kShortNodeWords;
    if (bytes != count * node_words_ * word_) return false;
    nodes_.clear();
    for (const Model::Op& op : model_.ops) {
      const uint64_t node = Word(table, op.subgraph * words) + op.node * word_ * node_words_;
      if (nodes_.empty()) {
        shift_ = op.outputs.address != 0 ? Word(node, kNodeOutputs) - op.outputs.address
                                         : Word(node, kNodeInputs) - op.inputs.address;
      }
      if (!IsInTail(node) || !PointsTo(Word(node, kNodeInputs), op.inputs.address) ||
          !PointsTo(Word(node, kNodeOutputs), op.outputs.address))
        return false;
      nodes_.push_back(node);
    }
    options_edge_ = Word(table, (model_.graphs.size() - 1) * words);
    return IsInTail(options_edge_);
  }

  // For a vector that the model lacks, Micro has a null pointer or an empty one of its own.
  bool PointsTo(uint64_t pointer, uint64_t in_model) const {
    return in_model == 0 || pointer == in_model + shift_;
  }

  bool FitsTensors(uint64_t table, uint64_t words) {
    placed_.clear();
    for (const Model::Tensor& tensor : model_.tensors) {
      const uint64_t index = placed_.size() - model_.graphs[tensor.subgraph].first_tensor;
      const uint64_t stored =
          Word(table, tensor.subgraph * words + 1) + index * kEvalTensorWords * word_;
      Placed placed{Word(stored, kData), Word(stored, kDimensions), tensor.element_bytes};
      // A kernel that changes a shape makes a copy of it in the tail.
      const bool is_copied = IsInTail(placed.dimensions);
      const uint32_t rank = is_copied ? memory_.Int(placed.dimensions) : tensor.shape.size();
      if (!IsInTail(stored) || rank > kMostRank ||
          (!is_copied && !PointsTo(placed.dimensions, tensor.shape.address())))
        return false;
      for (uint64_t axis = 0; axis < rank; ++axis) {
        const uint32_t extent =
            is_copied ? memory_.Int(placed.dimensions + 4 * (1 + axis)) : tensor.shape.IntAt(axis);
        placed.bytes = std::min<uint64_t>(placed.bytes * extent, UINT32_MAX);
      }
      placed_.push_back(placed);
    }
    return true;
  }

  // Whether a TfLiteTensor for this tensor lies at the address.
  bool IsTensorAt(uint64_t address, uint64_t bytes, int tensor) const {
    for (uint64_t at = address; at + word_ < address + bytes; at += word_) {
      if (Word(at) == placed_[tensor].data && Word(at, 1) == placed_[tensor].dimensions)
        return true;
    }
    return false;
  }

  // The array of inputs points to a TfLiteTensor just below itself, which gives that type's size.
  // Should the model have no inputs, their empty array lies where that of the outputs ends.
  bool FindInputs() {
    const Model::Graph& main = model_.graphs[0];
    const auto listed = model_.Of(main.inputs.count != 0 ? main.inputs : main.outputs);
    if (listed.empty()) return false;
    const uint64_t end = std::min(options_edge_, arena_.tail + kMostScannedTail);
    for (uint64_t array = AlignUp(arena_.tail); array < end; array += kBufferAlignment) {
      tensor_bytes_ = array - Word(array);
      if (tensor_bytes_ > kMostTensorBytes || Word(array) < arena_.tail ||
          !IsTensorAt(Word(array), tensor_bytes_, listed[0]))
        continue;
      inputs_ = main.inputs.count != 0 ? array : AlignUp(array + listed.size() * word_);
      return true;
    }
    return false;
  }

  void Count(AllocationKind kind, uint64_t used, uint64_t requested, int64_t count = 1) {
    kinds_[kind].used_bytes += Signed(used);
    kinds_[kind].requested_bytes += Signed(requested);
    kinds_[kind].count += count;
  }

  // Repeats one of Micro's allocations, which moves `edge` down.
  void Allocate(uint64_t& edge, AllocationKind kind, uint64_t bytes, uint64_t alignment) {
    const uint64_t block = AlignDown(edge - bytes, alignment);
    Count(kind, edge - block, bytes);
    edge = block;
  }

  // False if the tail ends before the last output's tensor does.
  bool FollowInputsAndOutputs() {
    const Model::Graph& main = model_.graphs[0];
    uint64_t edge = inputs_;
    for (const Model::Operands* run : {&main.inputs, &main.outputs}) {
      if (run == &main.outputs)
        Allocate(edge, kPersistentBuffers, run->count * word_, kBufferAlignment);
      uint64_t entry = edge;
      for (const int tensor : model_.Of(*run)) {
        Allocate(edge, kPersistentTensors, tensor_bytes_, word_);
        if (!IsInTail(edge) || Word(entry) != edge) return false;
        entry += word_;
        const uint64_t channels = model_.tensors[tensor].channels;
        if (channels == 0) continue;
        Allocate(edge, kQuantization, kQuantizationWords * word_, word_);
        Allocate(edge, kQuantization, 4 * (1 + channels), 4);
      }
    }
    // The program can allocate buffers of its own afterwards.
    if (IsInTail(edge)) Count(kPersistentBuffers, edge - arena_.tail, 0);
    return IsInTail(edge);
  }

  // A block has no header, so it is known only by a pointer to it: from a node, from a tensor's
  // shape, or from an earlier block of the same op. It ends where the block before it begins.
  class Blocks {
   public:
    static constexpr int kOfNoOp = -1;

    Blocks(uint64_t floor, uint64_t edge) : floor_(floor), edge_(edge) {}
    void Add(uint64_t pointer, int op) {
      if (floor_ <= pointer && pointer < edge_ && pointer % kBufferAlignment == 0 &&
          starts_.size() < kMostItems)
        starts_.emplace(pointer, op);
    }
    bool IsEmpty() const { return starts_.empty(); }
    uint64_t edge() const { return edge_; }
    // Moves the edge down to the next block's start, and returns that block's op.
    int TakeNext() {
      const auto [start, op] = *starts_.rbegin();
      starts_.erase(start);
      edge_ = start;
      return op;
    }

   private:
    uint64_t floor_;
    uint64_t edge_;
    std::map<uint64_t, int> starts_;
  };

  void AddPointersIn(uint64_t begin, uint64_t end, int op, Blocks& blocks) const {
    for (uint64_t at = begin; at + word_ <= end; at += word_) blocks.Add(Word(at), op);
  }

  // Moves `options_edge_` from the last nodes to the last options.
  bool ShareOutOptions() {
    for (size_t op = 0; op < ops_.size(); ++op) {
      const uint64_t options = NodeData(op, kBuiltinData);
      if (options != 0 && (options < inputs_ || options > options_edge_)) return false;
      ops_[op].options_bytes = options != 0 ? Signed(options_edge_ - options) : 0;
      if (options != 0) options_edge_ = options;
    }
    return true;
  }

  // Returns where the last prepare left the tail, or 0 if the blocks are not in the order of ops.
  uint64_t ShareOutBlocks() {
    uint64_t floor = inputs_ + model_.graphs[0].inputs.count * word_;
    for (size_t tensor = 0; tensor < placed_.size(); ++tensor) {
      if (IsVariableInTail(tensor))
        floor = std::max(floor, placed_[tensor].data + placed_[tensor].bytes);
    }
    if (options_edge_ - inputs_ > kMostScannedTail) return 0;
    Blocks blocks(floor, options_edge_);
    for (int op = 0; op < std::ssize(ops_); ++op) blocks.Add(NodeData(op, kUserData), op);
    for (int op = 0; op < std::ssize(ops_); ++op) {
      for (const int tensor : model_.Of(model_.ops[op].outputs))
        blocks.Add(placed_[tensor].dimensions, op);
    }
    const uint64_t resources = Field(kOptionsAllocator);
    AddPointersIn(resources, std::min(arena_.micro_allocator, resources + kMostScannedTail),
                  Blocks::kOfNoOp, blocks);
    int latest_op = 0;
    int rounds = 1;  // The inits are the first, and the prepares the second.
    size_t prepared_ops = 0;
    for (; !blocks.IsEmpty(); ++block_count_) {
      const uint64_t end = blocks.edge();
      const int op = blocks.TakeNext();
      if (op == Blocks::kOfNoOp) continue;
      if (op < std::exchange(latest_op, op)) ++rounds;
      for (; rounds == 2 && prepared_ops < static_cast<size_t>(op); ++prepared_ops)
        tails_after_prepare_[prepared_ops] = end;
      ops_[op].persistent_bytes += Signed(end - blocks.edge());
      AddPointersIn(blocks.edge(), end, op, blocks);
    }
    return rounds <= 2 ? blocks.edge() : 0;
  }

  // Repeats what follows the prepares. Returns the tail that the planner found, or 0 unless each
  // block falls where the arena has it.
  uint64_t FollowToInputs(uint64_t edge) {
    if (result_.scratch_buffers != 0)
      edge = AlignDown(edge - result_.scratch_buffers * word_, word_);
    scratch_pointers_ = edge;
    for (uint64_t scratch = 0; scratch < result_.scratch_buffers; ++scratch) {
      if (Word(edge, scratch) < arena_.start || Word(edge, scratch) > arena_.head) return 0;
    }
    for (size_t tensor = 0; tensor < placed_.size(); ++tensor) {
      if (!IsVariableInTail(tensor)) continue;
      Allocate(edge, kVariables, placed_[tensor].bytes, kBufferAlignment);
      if (edge != placed_[tensor].data) return 0;
    }
    return AlignDown(edge - model_.graphs[0].inputs.count * word_) == inputs_ ? edge : 0;
  }

  // A block to which nothing points would count as its neighbour's, but Micro may have counted it.
  bool HasFoundEveryBlock() const {
    const bool has_resources = arena_.micro_allocator - Field(kOptionsAllocator) > 4 * word_;
    const int64_t others = has_resources ? 4 : 2;
    return result_.is_recording == 0 ||
           block_count_ + others >= result_.kinds[kPersistentBuffers].count;
  }

  void ShareOutTail() {
    for (const Model::Op& op : model_.ops)
      ops_.push_back({.subgraph = op.subgraph, .node = op.node, .alive_bytes = kUnknown});
    tails_after_prepare_.assign(ops_.size(), 0);
    const bool has_options = ShareOutOptions();
    const uint64_t prepared = has_options ? ShareOutBlocks() : 0;
    planners_tail_ = prepared != 0 ? FollowToInputs(prepared) : 0;
    const bool is_traced = planners_tail_ != 0;
    if (!is_traced) {
      // The tail was this low at most, which errs towards a larger arena.
      planners_tail_ = inputs_ + model_.graphs[0].inputs.count * word_;
      scratch_pointers_ = 0;
    }
    const bool is_shared_out = is_traced && HasFoundEveryBlock();
    for (size_t op = 0; op < ops_.size(); ++op) {
      if (!has_options) ops_[op].options_bytes = kUnknown;
      if (!is_shared_out) ops_[op].persistent_bytes = kUnknown;
      if (!is_shared_out || tails_after_prepare_[op] == 0)
        tails_after_prepare_[op] = is_traced ? prepared : planners_tail_;
    }
    CountKinds(is_traced ? prepared : 0);
  }

  // Gives what a RecordingMicroAllocator would have recorded. It leaves the ops' data at zero.
  void CountKinds(uint64_t prepared) {
    const uint64_t tensors = placed_.size() * kEvalTensorWords * word_;
    const uint64_t nodes = ops_.size() * node_words_ * word_;
    Count(kEvalTensors, tensors, tensors, std::ssize(placed_));
    Count(kNodes, nodes, nodes, std::ssize(ops_));
    const uint64_t resources = arena_.micro_allocator - Field(kOptionsAllocator) - 2 * word_;
    Count(kPersistentBuffers, resources + options_edge_ - prepared + planners_tail_ - inputs_, 0);
    kinds_[kPersistentBuffers].requested_bytes = kinds_[kPersistentBuffers].count = kUnknown;
    if (prepared != 0) return;
    kinds_[kPersistentBuffers].used_bytes = kUnknown;
    kinds_[kVariables] = {};
    for (size_t tensor = 0; tensor < placed_.size(); ++tensor) {
      if (IsVariableInTail(tensor)) Count(kVariables, 0, placed_[tensor].bytes);
    }
    if (kinds_[kVariables].count != 0) kinds_[kVariables].used_bytes = kUnknown;
  }

  // Returns a scratch buffer's op and size, or no op. The head grows over both places that have
  // them, so each lasts only until a tensor there is written.
  std::pair<int, uint64_t> RequestOf(uint64_t scratch) const {
    const uint64_t listed = ListedAt(placed_.size() + scratch);
    if (Word(listed, 1) == scratch_pointers_ + scratch * word_) {
      const auto op =
          std::ranges::find(model_.ops, memory_.Int(listed + 2 * word_), &Model::Op::time);
      if (op != model_.ops.end() && op->time != Model::kNever && listed >= arena_.head)
        return {static_cast<int>(op - model_.ops.begin()), Word(listed)};
    }
    const uint64_t request = Field(kScratchRequests) + scratch * RequestBytes();
    for (const int input : model_.Of(model_.graphs[0].inputs)) {
      // A tiny input can change a part of a request, and leave the rest plausible.
      if (placed_[input].bytes < RequestBytes() &&
          placed_[input].data - request + RequestBytes() < 2 * RequestBytes())
        return {-1, 0};
    }
    const int node = memory_.Int(request + word_);
    const uint32_t subgraph = memory_.Int(request + word_ + 4);
    if (subgraph >= model_.graphs.size() || node < 0 || node >= model_.graphs[subgraph].op_count)
      return {-1, 0};
    return {model_.graphs[subgraph].first_op + node, Word(request)};
  }

  // Adds all of the scratch buffers, or none.
  bool ReadScratch() {
    const size_t tensors = head_.size();
    int latest_op = 0;
    for (uint64_t scratch = 0; scratch < result_.scratch_buffers; ++scratch) {
      const auto [op, bytes] = RequestOf(scratch);
      const uint64_t data = scratch_pointers_ != 0 ? Word(scratch_pointers_, scratch) : 0;
      if (op < std::exchange(latest_op, op) || !IsInHead(data) || bytes == 0 ||
          bytes > arena_.head - data) {
        head_.resize(tensors);
        return false;
      }
      ops_[op].scratch_bytes += Signed(bytes);
      head_.push_back({Signed(data - arena_.start), Signed(bytes), ops_[op].subgraph, -1,
                       ops_[op].node, ops_[op].node});
    }
    return true;
  }

  std::pair<int, int> LifeOf(const MicroTensor& tensor) const {
    const Model::Graph& graph = model_.graphs[tensor.subgraph];
    if (tensor.index < 0) {
      const int time = model_.ops[graph.first_op + tensor.first_node].time;
      return {time, time};
    }
    const Model::Tensor& stored = model_.tensors[graph.first_tensor + tensor.index];
    return {stored.first_time, stored.last_time};
  }

  // False if the tensors' sizes do not account for the head.
  bool ReadPlan() {
    for (size_t tensor = 0; tensor < placed_.size(); ++tensor) {
      if (!IsInHead(placed_[tensor].data)) continue;
      const Model::Tensor& stored = model_.tensors[tensor];
      head_.push_back({Signed(placed_[tensor].data - arena_.start), Signed(placed_[tensor].bytes),
                       stored.subgraph,
                       static_cast<int>(tensor) - model_.graphs[stored.subgraph].first_tensor,
                       stored.first_node, stored.last_node});
    }
    buffer_count_ = head_.size() + result_.scratch_buffers;
    const bool has_scratch = ReadScratch();
    std::vector<int64_t> changes(model_.end_time + 2);
    uint64_t extent = 0;
    for (const MicroTensor& tensor : head_) {
      const int64_t bytes = Signed(AlignUp(tensor.bytes));
      extent = std::max<uint64_t>(extent, tensor.offset + bytes);
      const auto [first, last] = LifeOf(tensor);
      if (first == Model::kNever) continue;
      changes[first] += bytes;
      changes[last + 1] -= bytes;
    }
    if (has_scratch ? extent != Field(kHeadUsage) : extent > Field(kHeadUsage)) return false;
    for (size_t time = 1; time < changes.size(); ++time) changes[time] += changes[time - 1];
    int& fullest = result_.fullest_op;
    for (int op = 0; op < std::ssize(ops_); ++op) {
      if (!has_scratch) ops_[op].scratch_bytes = kUnknown;
      if (model_.ops[op].time == Model::kNever) continue;
      ops_[op].alive_bytes = changes[model_.ops[op].time];
      if (fullest < 0 || ops_[op].alive_bytes > ops_[fullest].alive_bytes) fullest = op;
    }
    return true;
  }

  std::string NameOfFirst(const Model::Operands& run) const {
    constexpr size_t kLongestPart = 48;
    return run.count != 0 ? model_.tensors[model_.Of(run)[0]].name.Text(kLongestPart) : "";
  }

  template <class Item>
  BlobId Store(const std::vector<Item>& items) const {
    return store_({reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item)});
  }

  void StoreTables() {
    uint64_t& hash = result_.model_structure;
    const auto add_to_hash = [&hash](uint64_t value) {
      hash = ((hash ^ value) * 0x100000001B3) | 1;
    };
    const int fullest_time = result_.fullest_op >= 0 ? model_.ops[result_.fullest_op].time : 0;
    for (MicroTensor& tensor : head_) {
      const auto [first, last] = LifeOf(tensor);
      tensor.is_alive_at_fullest = first <= fullest_time && fullest_time <= last ? 1 : 0;
      if (tensor.index < 0) continue;
      const int index = model_.graphs[tensor.subgraph].first_tensor + tensor.index;
      tensor.name = store_(model_.tensors[index].name.Text(kLongestTensorName));
    }
    for (const Placed& placed : placed_) add_to_hash(placed.bytes << 1);
    for (size_t op = 0; op < ops_.size(); ++op) {
      add_to_hash(static_cast<uint64_t>(model_.ops[op].code) << 1);
      ops_[op].name = store_(NameOfOp(model_.ops[op]));
    }
    result_.ops = Store(ops_);
    result_.tensors = Store(head_);
    std::string name = NameOfFirst(model_.graphs[0].inputs);
    if (!name.empty()) name.append(" -> ").append(NameOfFirst(model_.graphs[0].outputs));
    result_.model_name = store_(name);
  }

  // Returns the lowest tail with which the planner works, or 0 if it is of another kind.
  uint64_t TailForPlanning() {
    const uint64_t planner = Field(kPlanner);
    const uint64_t room = static_cast<uint32_t>(memory_.Int(planner + word_));
    const uint64_t buffers = static_cast<uint32_t>(memory_.Int(planner + word_ + 4));
    const uint64_t arrays = Word(planner + word_ + 8);
    if (buffers == buffer_count_ && arrays >= arena_.start && arrays <= planners_tail_ &&
        Word(planner + word_ + 8, 1) == arrays + room * kRequirementBytes) {
      // The planner took all the room, and has noted how many buffers that would hold.
      const uint64_t end = AlignUp(arrays + room * kPlannerBytesForABuffer);
      const uint64_t known_end = AlignDown(planners_tail_);
      const bool agrees =
          end <= known_end + kBufferAlignment && known_end < end + kPlannerBytesForABuffer;
      return agrees ? AlignUp(arrays + buffers * kPlannerBytesForABuffer) : 0;
    }
    const uint64_t after_offsets = planner + (1 + kLinearPlannerWords) * word_;
    if (!IsInTail(planner) || memory_.Int(after_offsets) != Signed(buffer_count_) ||
        Word(after_offsets, 1) != Field(kHeadUsage))
      return 0;
    // The linear planner takes no room, but Micro's list of the buffers and their lives does.
    result_.is_preserved = 1;
    return AlignUp(ListedAt(placed_.size() + result_.scratch_buffers));
  }

  uint64_t TailForPreparing(const Model::Op& op) const {
    uint64_t end = EndOfRequests();
    for (const Model::Operands* run : {&op.inputs, &op.outputs}) {
      size_t place = 0;
      for (const int tensor : model_.Of(*run)) {
        const size_t here = place++;
        if (tensor < 0) continue;
        const uint64_t channels = model_.tensors[tensor].channels;
        const uint64_t looks = LooksAt(op.code, run == &op.inputs, here, channels != 0);
        const uint64_t quantization =
            kQuantizationWords * word_ + AlignUp(4 * (1 + channels), word_);
        end += looks * (tensor_bytes_ + (channels != 0 ? quantization : 0));
      }
    }
    return end;
  }

  MicroDoubt FindSmallest() {
    const uint64_t planning = TailForPlanning();
    if (planning == 0) return MicroDoubt::kOtherPlanner;
    uint64_t spare = AlignDown(arena_.tail - arena_.head);
    // This arena has worked, so a need above its size can only be an overestimate.
    const auto lowers_spare = [&spare](uint64_t tail, uint64_t least_tail) {
      const uint64_t room = tail > least_tail ? AlignDown(tail - least_tail) : 0;
      return std::exchange(spare, std::min(spare, room)) > room;
    };
    if (lowers_spare(planners_tail_, planning)) result_.stage = MicroStage::kPlanning;
    for (size_t op = 0; op < ops_.size(); ++op) {
      if (!lowers_spare(tails_after_prepare_[op], TailForPreparing(model_.ops[op]))) continue;
      result_.stage = MicroStage::kPreparing;
      result_.prepared_op = static_cast<int>(op);
    }
    result_.smallest_bytes = Signed(AlignUp(arena_.end - arena_.start - spare));
    return MicroDoubt::kNone;
  }

  const ByteSource& memory_;
  const Arena arena_;
  const uint64_t word_;
  const StoreBlob& store_;
  MicroArena result_{};

  Model model_;
  uint64_t shift_ = 0;           // From an address in `model_` to the one that Micro has for it.
  std::vector<uint64_t> nodes_;  // By op.
  std::vector<Placed> placed_;   // By tensor.
  uint64_t node_words_ = 0;
  uint64_t tensor_bytes_ = 0;  // The size of a TfLiteTensor.

  // Places in the tail, from the highest down.
  uint64_t options_edge_ = 0;
  std::vector<uint64_t> tails_after_prepare_;  // By op.
  uint64_t scratch_pointers_ = 0;              // 0 if it is unknown.
  uint64_t planners_tail_ = 0;
  uint64_t inputs_ = 0;

  std::vector<MicroOp> ops_;
  std::vector<MicroTensor> head_;
  std::array<KindUsage, kAllocationKindCount> kinds_{};
  int64_t block_count_ = 0;
  uint64_t buffer_count_ = 0;
};

}  // namespace

MicroArena ReadArena(const ByteSource& memory, const Arena& arena, std::string_view model_file,
                     const StoreBlob& store) {
  // The thread's stack may be tiny.
  return std::make_unique<ArenaReader>(memory, arena, store)->Read(model_file);
}

size_t BytesToRead(const Arena& arena) {
  constexpr size_t kBytesForAnItem = 512;
  constexpr size_t kFixedBytes = 32 << 10;
  return kFixedBytes + MostItemsIn(arena) * kBytesForAnItem;
}

}  // namespace tfmon::micro
