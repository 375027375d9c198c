// Finds XNNPACK's tables among a kernel's blocks. No size or offset of its records is compiled in:
// each is found by what it must hold.
//
//   kernel ──► runtime: ops, count, values, count, workspace
//      │                 │           │              `─► address, size
//      │                 │           `─► a record for each value, with its data's address
//      │                 `─► a record for each op ──► operator ──► packed weights, indirection
//      `─► a hash map's list of (tensor, value)
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "buffer/os/dense_map.h"
#include "hooks/graph/partition.h"
#include "hooks/tflite/subgraph_reader.h"

namespace tfmon {

inline bool Holds(std::span<const uintptr_t> record, uintptr_t word) {
  return std::find(record.begin(), record.end(), word) != record.end();
}

struct RecordArray {
  const LoggedBlock* block = nullptr;
  size_t count = 0;

  size_t RecordBytes() const { return block->bytes / count; }
  std::span<const uintptr_t> operator[](size_t index) const {
    const size_t words = RecordBytes() / sizeof(uintptr_t);
    return block->Words().subspan(index * words, words);
  }
  // The 32-bit field at that place in a record.
  uint32_t Field(size_t index, size_t place) const {
    uint32_t value = 0;
    std::memcpy(&value, std::as_bytes((*this)[index]).data() + place * sizeof value, sizeof value);
    return value;
  }
};

struct XnnpackTables {
  Unread unread = Unread::kNone;  // If set, the rest means nothing.
  RecordArray ops;
  RecordArray values;
  AddressRange workspace;
  std::span<const Usage> plan;                    // Empty until XNNPACK has made one.
  DenseMap<uint32_t, int> tensor_of;              // By value. XNNPACK adds values of its own.
  std::vector<std::vector<uint32_t>> written_by;  // The values, for each op.
  DenseMap<uint32_t, size_t> read_by;             // An op that reads each of its own, if known.

  size_t output_count_field = 0;  // Of an op's record, if the steps were read from those.

  // -1 for one of XNNPACK's own.
  int TensorOf(uint32_t value) const {
    const auto found = tensor_of.find(value);
    return found != tensor_of.end() ? found->second : -1;
  }
  size_t LastStepOf(const Usage& usage) const {
    return usage.last_step == Usage::kNone ? ops.count - 1 : usage.last_step;
  }
};

// Sets the ops, the values and the workspace. Returns false unless the kernel has just one runtime.
bool FindXnnpackRuntime(const BlockLog& blocks, const LoggedBlock& kernel, XnnpackTables& tables);

// `node` is the delegate's. The result points into the partition, which keeps only the true plan.
XnnpackTables FindXnnpackTables(const SubgraphReader& reader, const abi::Node& node,
                                Partition& partition);

}  // namespace tfmon
