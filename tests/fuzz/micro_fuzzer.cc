// An input damages the memory of a made-up board, which holds a model and TFLite Micro's arena. Its
// first byte chooses the size of a pointer, and whether the model is also given as a file. Each
// five bytes after that change one word.
#include <array>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "hooks/micro/arena_reader.h"
#include "hooks/micro/micro_model.h"
#include "tests/fuzz/require.h"

namespace tfmon::micro {
namespace {

constexpr uint64_t kModelAddress = 0x20000000;
constexpr uint64_t kArenaAddress = kModelAddress + 8192;
constexpr uint64_t kArenaEnd = kArenaAddress + 16384;
constexpr uint64_t kScratchBytes = 48;

// Lays an arena out in Micro's order. Every tensor has a place of its own, and the first op asks
// for a scratch buffer.
class Board {
 public:
  explicit Board(uint64_t word) : word_(word) {
    std::ostringstream file;
    file << std::ifstream(SAMPLE_MODEL).rdbuf();
    ram_ = file.str();
    model_bytes_ = ram_.size();
    ram_.resize(kArenaEnd - kModelAddress);
    const BytesAt memory(ram_, kModelAddress);
    const Model model = ParseModel(memory, kModelAddress, 1000).value_or(Model());
    Require(!model.ops.empty());

    const uint64_t allocator = Allocate(9 * word, word);
    const uint64_t planner = Allocate(10 * word, word);
    const uint64_t micro_allocator = Allocate(9 * word, word);
    const uint64_t options_allocator = Allocate(2 * word, word);
    Put(options_allocator, {1, allocator + word});
    const uint64_t table = Allocate(2 * word * model.graphs.size(), word);
    AddTensors(model, table);
    AddNodes(model, table);
    Put(Allocate(word, word), {head_});
    Put(kArenaAddress, {kScratchBytes});
    head_ += kScratchBytes;

    const uint64_t buffers = model.tensors.size() + 1;
    const uint64_t arrays = kArenaAddress + 2048;
    const uint64_t room = (tail_ / 16 * 16 - arrays) / 40;
    Put(planner + word, {room, buffers}, 4);
    Put(planner + word + 8, {arrays, arrays + 16 * room});
    AddTfLiteTensors(model, model.graphs[0].inputs);
    AddTfLiteTensors(model, model.graphs[0].outputs);
    Put(allocator, {2, 3, kArenaAddress, kArenaEnd, head_, tail_, head_});
    Put(micro_allocator, {4, allocator, allocator + word, options_allocator, planner, 0, 1,
                          kArenaAddress, head_ - kArenaAddress});
  }

  // Changes a word of the model or of the tail: to a pointer into the tail, or by a small or any
  // sum.
  void Damage(const uint8_t* change) {
    const uint64_t place = (change[0] << 8 | change[1]) * uint64_t{4};
    const uint64_t at = (change[2] & 1) != 0 ? kModelAddress + place % (model_bytes_ / 4 * 4)
                                             : tail_ + place % (kArenaEnd - tail_);
    const uint64_t value = change[3] << 8 | change[4];
    const uint64_t old = BytesAt(ram_, kModelAddress).Number(at, 4);
    const std::array<uint64_t, 4> values = {kArenaEnd - 4 * value, old + static_cast<int8_t>(value),
                                            value, value << 16 | value};
    Put(at, {values[(change[2] >> 1) % values.size()]}, 4);
  }

  void Check(bool has_file, bool is_damaged) const {
    const BytesAt memory(ram_, kModelAddress);
    std::vector<Arena> arenas;
    FindArenas(memory, kModelAddress, ram_, word_, arenas);
    Require(is_damaged || arenas.size() == 1);
    for (const Arena& arena : arenas) {
      const MicroArena read =
          ReadArena(memory, arena, std::string_view(ram_).substr(0, has_file ? model_bytes_ : 0),
                    [](std::string_view bytes) { return static_cast<BlobId>(bytes.size()); });
      const auto ops = static_cast<int>(read.ops / sizeof(MicroOp));
      Require(read.fullest_op < ops && read.prepared_op < ops);
      Require((read.doubt == MicroDoubt::kNone) == (read.smallest_bytes != kUnknown));
      if (read.doubt == MicroDoubt::kNone) {
        Require(read.smallest_bytes >= read.head_bytes + read.tail_bytes);
        Require(read.smallest_bytes < read.given_bytes + 16);
      }
      if (is_damaged) continue;
      Require(read.head_bytes == static_cast<int64_t>(head_ - kArenaAddress));
      Require(read.tail_bytes == static_cast<int64_t>(kArenaEnd - tail_));
      // This head is larger than all that planning takes.
      Require(read.smallest_bytes == (read.head_bytes + read.tail_bytes + 15) / 16 * 16);
    }
  }

 private:
  uint64_t Allocate(uint64_t bytes, uint64_t alignment) {
    return tail_ = (tail_ - bytes) / alignment * alignment;
  }

  void Put(uint64_t address, std::initializer_list<uint64_t> values, uint64_t bytes = 0) {
    bytes = bytes != 0 ? bytes : word_;
    for (const uint64_t value : values) {
      std::memcpy(&ram_[address - kModelAddress], &value, bytes);
      address += bytes;
    }
  }

  void AddTensors(const Model& model, uint64_t table) {
    for (const Model::Graph& graph : model.graphs) {
      const uint64_t tensors = Allocate(3 * word_ * graph.tensor_count, word_);
      Put(table + word_, {tensors});
      table += 2 * word_;
      for (int index = 0; index < graph.tensor_count; ++index) {
        const Model::Tensor& tensor = model.tensors[graph.first_tensor + index];
        uint64_t bytes = tensor.element_bytes;
        for (uint32_t axis = 0; axis < tensor.shape.size(); ++axis)
          bytes *= tensor.shape.IntAt(axis);
        Put(tensors + 3 * word_ * index, {head_, tensor.shape.address()});
        data_.push_back(head_);
        head_ += (bytes + 15) / 16 * 16;
      }
    }
  }

  // Each op has options, a block from its init, and one from its prepare to which that points.
  void AddNodes(const Model& model, uint64_t table) {
    std::vector<uint64_t> nodes;
    for (const Model::Graph& graph : model.graphs) {
      Put(table, {Allocate(8 * word_ * graph.op_count, word_)});
      table += 2 * word_;
      for (int node = 0; node < graph.op_count; ++node) nodes.push_back(tail_ + 8 * word_ * node);
    }
    for (size_t op = 0; op < nodes.size(); ++op)
      Put(nodes[op],
          {model.ops[op].inputs.address, model.ops[op].outputs.address, 0, 0, Allocate(8, 4)});
    for (uint64_t& node : nodes) {
      Put(node + 3 * word_, {Allocate(16, 16)});
      node = tail_;
    }
    for (const uint64_t block : nodes) Put(block, {Allocate(32, 16)});
  }

  void AddTfLiteTensors(const Model& model, const Model::Operands& listed) {
    uint64_t entry = Allocate(word_ * listed.count, 16);
    for (const int tensor : model.Of(listed)) {
      Put(entry, {Allocate(8 * word_, word_)});
      Put(tail_ + 3 * word_, {data_[tensor], model.tensors[tensor].shape.address()});
      entry += word_;
    }
  }

  uint64_t word_;
  std::string ram_;
  size_t model_bytes_ = 0;
  uint64_t head_ = kArenaAddress;
  uint64_t tail_ = kArenaEnd;
  std::vector<uint64_t> data_;
};

}  // namespace
}  // namespace tfmon::micro

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using tfmon::micro::Board;
  constexpr size_t kChangeBytes = 5;
  static const std::array kBoards = {Board(4), Board(8)};
  if (size == 0) return 0;
  Board board = kBoards[data[0] & 1];
  for (size_t at = 1; at + kChangeBytes <= size; at += kChangeBytes) board.Damage(data + at);
  board.Check((data[0] & 2) != 0, size > kChangeBytes);
  return 0;
}
