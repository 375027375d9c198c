// Finds the bytes of a model, wherever the program has put them, and a name for it in them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "hooks/tflite/subgraph_reader.h"

namespace tfmon {

// The most bytes that the tflite::Allocation of a model has.
inline constexpr size_t kLargestAllocation = 16 * sizeof(void*);

// Empty for a model that has no constants, or if a check fails.
AddressRange FindModelBytes(std::span<const abi::Tensor> tensors);
// This one does without the block map, at the cost of a copy by the kernel.
AddressRange FindUncountedModelBytes(std::span<const abi::Tensor> tensors);

// From its metadata, else its signatures, else its first input and output. `model` may be empty.
std::string NameOfModel(AddressRange model, const SubgraphReader& reader);

// The number of elements that the model gives each of a subgraph's tensors. `model` may be empty.
std::vector<uint64_t> ElementCountsIn(AddressRange model, int subgraph);

}  // namespace tfmon
