#include "hooks/graph/model_file.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "buffer/os/kernel_copier.h"
#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

// A table or a vector of a flatbuffer. Whatever lies outside the bytes reads as absent.
class FlatObject {
 public:
  static FlatObject RootOf(std::string_view bytes) { return FlatObject(bytes, 0).Follow(0); }

  // Of a table.
  FlatObject Field(uint64_t number) const {
    const uint64_t offset = OffsetOf(number);
    return offset != 0 ? Follow(offset) : FlatObject({}, 0);
  }
  uint32_t Number(uint64_t number) const {
    const uint64_t offset = OffsetOf(number);
    return offset != 0 ? Read<uint32_t>(start_ + offset) : 0;
  }
  // Of a vector.
  uint32_t size() const { return std::min<uint64_t>(Read<uint32_t>(start_), bytes_.size()); }
  FlatObject operator[](uint64_t index) const {
    return index < size() ? Follow(sizeof(uint32_t) * (1 + index)) : FlatObject({}, 0);
  }
  uint32_t NumberAt(uint64_t index) const {
    return Read<uint32_t>(start_ + sizeof(uint32_t) * (1 + index));
  }
  std::string_view Text() const {
    return size() != 0 ? bytes_.substr(start_ + sizeof(uint32_t), size()) : std::string_view();
  }

 private:
  FlatObject(std::string_view bytes, uint64_t start) : bytes_(bytes), start_(start) {}

  template <class Value>
  Value Read(uint64_t at) const {
    Value value = 0;
    if (at < bytes_.size() && sizeof value <= bytes_.size() - at)
      std::memcpy(&value, bytes_.data() + at, sizeof value);
    return value;
  }
  uint64_t OffsetOf(uint64_t field) const {
    const uint64_t offsets = start_ - Read<int32_t>(start_);
    const uint64_t entry = sizeof(uint16_t) * (2 + field);
    return entry < Read<uint16_t>(offsets) ? Read<uint16_t>(offsets + entry) : 0;
  }
  FlatObject Follow(uint64_t offset) const {
    return {bytes_, start_ + offset + Read<uint32_t>(start_ + offset)};
  }

  std::string_view bytes_;
  uint64_t start_;
};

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

std::string_view NameInMetadata(const FlatObject& model) {
  const FlatObject entries = model.Field(kMetadata);
  for (uint32_t index = 0; index < std::min(entries.size(), kMostEntries); ++index) {
    if (entries[index].Field(kMetadataName).Text() != "TFLITE_METADATA") continue;
    const FlatObject buffer = model.Field(kBuffers)[entries[index].Number(kMetadataBuffer)];
    return FlatObject::RootOf(buffer.Field(kBufferData).Text()).Field(kNameInMetadata).Text();
  }
  return {};
}

std::string KeysOfSignatures(const FlatObject& model) {
  const FlatObject signatures = model.Field(kSignatures);
  std::string keys;
  for (uint32_t index = 0; index < std::min(signatures.size(), 3U); ++index) {
    const std::string_view key = signatures[index].Field(kSignatureKey).Text();
    if (!key.empty() && key != "serving_default")
      keys.append(keys.empty() ? "" : ", ").append(key.substr(0, kLongestPart));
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
  const FlatObject root =
      FlatObject::RootOf({reinterpret_cast<const char*>(model.begin), model.size()});
  std::string name(NameInMetadata(root).substr(0, 2 * kLongestPart));
  if (name.empty()) name = KeysOfSignatures(root);
  const std::string_view input = FirstNameOf(reader, reader.Inputs());
  const std::string_view output = FirstNameOf(reader, reader.Outputs());
  if (name.empty() && !(input.empty() && output.empty()))
    name.append(input).append(" -> ").append(output);
  return name;
}

std::vector<uint64_t> ElementCountsIn(AddressRange model, int subgraph) {
  constexpr uint32_t kMostAxes = 64;
  const FlatObject root =
      FlatObject::RootOf({reinterpret_cast<const char*>(model.begin), model.size()});
  const FlatObject tensors = root.Field(kSubgraphs)[subgraph].Field(kSubgraphTensors);
  std::vector<uint64_t> counts(std::min<size_t>(tensors.size(), model.size() / sizeof(uint64_t)),
                               1);
  for (size_t index = 0; index < counts.size(); ++index) {
    const FlatObject shape = tensors[index].Field(kTensorShape);
    for (uint32_t axis = 0; axis < std::min(shape.size(), kMostAxes); ++axis)
      counts[index] *= shape.NumberAt(axis);
  }
  return counts;
}

}  // namespace tfmon
