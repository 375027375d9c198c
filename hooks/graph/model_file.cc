#include "hooks/graph/model_file.h"

#include <algorithm>
#include <string_view>

#include "buffer/os/kernel_copier.h"
#include "hooks/process/monitor.h"
#include "hooks/tflite/flat_object.h"

namespace tfmon {
namespace {

// Fields of TFLite's schema.
enum ModelField : uint8_t { kSubgraphs = 2, kBuffers = 4, kMetadata = 6, kSignatures = 7 };
enum MetadataField : uint8_t { kMetadataName = 0, kMetadataBuffer = 1 };
constexpr uint64_t kSubgraphTensors = 0;
constexpr uint64_t kTensorShape = 0;
constexpr uint64_t kBufferData = 0;
constexpr uint64_t kSignatureKey = 2;
constexpr uint64_t kNameInMetadata = 0;

constexpr uint32_t kMostEntries = 64;
constexpr size_t kLongestPart = 48;

std::string NameInMetadata(const FlatObject& model) {
  const FlatObject entries = model.Field(kMetadata);
  for (uint32_t index = 0; index < std::min(entries.size(), kMostEntries); ++index) {
    if (entries[index].Field(kMetadataName).Text(kLongestPart) != "TFLITE_METADATA") continue;
    const FlatObject buffer = model.Field(kBuffers)[entries[index].Number(kMetadataBuffer)];
    return buffer.Field(kBufferData).Nested().Field(kNameInMetadata).Text(2 * kLongestPart);
  }
  return {};
}

std::string KeysOfSignatures(const FlatObject& model) {
  const FlatObject signatures = model.Field(kSignatures);
  std::string keys;
  for (uint32_t index = 0; index < std::min(signatures.size(), 3U); ++index) {
    const std::string key = signatures[index].Field(kSignatureKey).Text(kLongestPart);
    if (!key.empty() && key != "serving_default") keys.append(keys.empty() ? "" : ", ").append(key);
  }
  return keys;
}

std::string_view FirstNameOf(const SubgraphReader& reader, std::span<const int> tensors) {
  const abi::Tensor* tensor = tensors.empty() ? nullptr : reader.TensorAt(tensors[0]);
  const std::string_view name = tensor != nullptr && tensor->name != nullptr ? tensor->name : "";
  return name.substr(0, kLongestPart);
}

bool IsModelAt(KernelCopier& copier, AddressRange model) {
  const char* identifier = copier.View(model.begin + 4, 4);
  return identifier != nullptr && std::string_view(identifier, 4) == "TFL3" &&
         IsMapped(reinterpret_cast<const void*>(model.end - 1));
}

const abi::Tensor* FirstConstantOf(std::span<const abi::Tensor> tensors) {
  const auto constant = std::find_if(tensors.begin(), tensors.end(), [](const abi::Tensor& tensor) {
    return tensor.allocation_type == abi::kConstant && tensor.data != nullptr &&
           tensor.allocation != nullptr;
  });
  return constant != tensors.end() ? &*constant : nullptr;
}

// A constant points to the tflite::Allocation of its model, whose words these are. They have the
// model's address, or its mapping's and an offset, and its size.
AddressRange ModelBytesIn(std::span<const uintptr_t> words, const abi::Tensor* constant) {
  KernelCopier copier;
  const auto data = reinterpret_cast<uintptr_t>(constant->data);
  for (size_t place = 0; place + 1 < words.size(); ++place) {
    // An owned copy has a second pointer before the size, and a mapping its offset after.
    for (size_t size_place = place + 1; size_place < std::min(place + 3, words.size());
         ++size_place) {
      const uintptr_t bytes = words[size_place];
      if (bytes == words[place]) continue;
      const uintptr_t offset = size_place + 1 < words.size() ? words[size_place + 1] : 0;
      for (const uintptr_t start : {words[place], words[place] + offset % PageBytes()}) {
        if (start < data && data - start < bytes && IsModelAt(copier, {start, start + bytes})) {
          return {start, start + bytes};
        }
      }
    }
  }
  return {};
}

}  // namespace

AddressRange FindModelBytes(std::span<const abi::Tensor> tensors) {
  const abi::Tensor* constant = FirstConstantOf(tensors);
  if (constant == nullptr) return {};
  const size_t object_bytes = g_recorder.blocks.Peek(constant->allocation).bytes;
  if (object_bytes > kLargestAllocation) return {};
  // The constant keeps its Allocation alive.
  return ModelBytesIn({static_cast<const uintptr_t*>(constant->allocation), object_bytes / kWord},
                      constant);
}

AddressRange FindUncountedModelBytes(std::span<const abi::Tensor> tensors) {
  const abi::Tensor* constant = FirstConstantOf(tensors);
  if (constant == nullptr) return {};
  KernelCopier copier;
  const auto object = reinterpret_cast<uintptr_t>(constant->allocation);
  return ModelBytesIn(copier.ViewItems<uintptr_t>(object, kLargestAllocation / kWord), constant);
}

std::string NameOfModel(AddressRange model, const SubgraphReader& reader) {
  const BytesAt bytes(std::string_view(reinterpret_cast<const char*>(model.begin), model.size()));
  const FlatObject root = FlatObject::RootAt(bytes, 0);
  std::string name = NameInMetadata(root);
  if (name.empty()) name = KeysOfSignatures(root);
  const std::string_view input = FirstNameOf(reader, reader.Inputs());
  const std::string_view output = FirstNameOf(reader, reader.Outputs());
  if (name.empty() && !(input.empty() && output.empty()))
    name.append(input).append(" -> ").append(output);
  return name;
}

std::vector<uint64_t> ElementCountsIn(AddressRange model, int subgraph) {
  constexpr uint32_t kMostAxes = 64;
  const BytesAt bytes(std::string_view(reinterpret_cast<const char*>(model.begin), model.size()));
  const FlatObject root = FlatObject::RootAt(bytes, 0);
  const FlatObject tensors = root.Field(kSubgraphs)[subgraph].Field(kSubgraphTensors);
  std::vector<uint64_t> counts(std::min<size_t>(tensors.size(), model.size() / sizeof(uint64_t)),
                               1);
  for (size_t index = 0; index < counts.size(); ++index) {
    const FlatObject shape = tensors[index].Field(kTensorShape);
    for (uint32_t axis = 0; axis < std::min(shape.size(), kMostAxes); ++axis)
      counts[index] *= static_cast<uint32_t>(shape.IntAt(axis));
  }
  return counts;
}

}  // namespace tfmon
