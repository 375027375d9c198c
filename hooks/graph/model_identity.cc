#include "hooks/graph/model_identity.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#define XXH_INLINE_ALL
#define XXH_NO_STREAM
#include <xxhash.h>

#include "buffer/os/page_map.h"
#include "hooks/graph/model_file.h"
#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

// The kernel maps this much around a page that is read, so asking about less would tell nothing.
constexpr size_t kLeastCheckedBytes = 64 << 10;

template <class Value>
uint64_t HashOfValue(const Value& value, uint64_t seed) {
  static_assert(std::has_unique_object_representations_v<Value>);
  return HashOfBytes(&value, sizeof value, seed);
}

bool HasConstantData(const abi::Tensor& tensor) {
  return tensor.allocation_type == abi::kConstant && tensor.data != nullptr;
}

AddressRange DataOf(const abi::Tensor& tensor) {
  const auto begin = reinterpret_cast<uintptr_t>(tensor.data);
  return {begin, begin + tensor.bytes};
}

// FNV-1a, of the tensors and the start of the first few weights. Captures hold the result, so it
// must be the same on every machine and in every release.
class Fingerprint {
 public:
  void Add(const abi::Tensor& tensor, std::string_view name) {
    constexpr size_t kNameTailBytes = 24;
    constexpr size_t kSampleBytes = 64;
    constexpr int kSampledConstants = 4;
    Add(name.size());
    Add(name.substr(name.size() - std::min(name.size(), kNameTailBytes)));
    Add(tensor.type);
    Add(tensor.bytes);
    if (HasConstantData(tensor) && tensor.bytes >= kSampleBytes && sampled_++ < kSampledConstants)
      Add({static_cast<const char*>(tensor.data), kSampleBytes});
  }

  uint64_t value() const { return hash_ | 1; }

 private:
  void Add(uint64_t value) { hash_ = (hash_ ^ value) * 0x100000001B3; }
  void Add(std::string_view bytes) {
    for (const unsigned char byte : bytes) Add(byte);
  }

  uint64_t hash_ = 0xCBF29CE484222325;
  int sampled_ = 0;
};

std::optional<Mapping> FileMappingAt(uintptr_t address) {
  const Lock lock(g_monitor.mappings.mutex());
  const std::optional<Mapping> mapping = g_monitor.mappings.Find(address);
  return mapping && mapping->use == MappingUse::kFile ? mapping : std::nullopt;
}

// Joins the identities of the places where a model's bytes lie.
class ContentHash {
 public:
  explicit ContentHash(uint64_t seed) : hash_(seed) {}

  std::optional<uint64_t> value() const { return is_known_ ? std::optional(hash_) : std::nullopt; }
  void MarkUnknown() { is_known_ = false; }

  void Add(AddressRange range) {
    if (!is_known_ || range.size() == 0) return;
    const std::optional<Mapping> mapping = FileMappingAt(range.begin);
    if (mapping && mapping->file.version.IsKnown() && !mapping->file.is_writable) {
      hash_ = HashOfValue(mapping->file.version, hash_ + (range.begin - mapping->file.origin));
    } else if (CanHash(range)) {
      hash_ = HashOfBytes(reinterpret_cast<const void*>(range.begin), range.size(), hash_);
    } else {
      MarkUnknown();
    }
  }

 private:
  bool CanHash(AddressRange range) {
    hashed_bytes_ += range.size();
    if (hashed_bytes_ > kMostHashedBytes) return false;
    if (range.size() < kLeastCheckedBytes) return true;
    const NoCancellation no_cancellation;
    const auto present = PageMap().Count(range);
    return !present || static_cast<size_t>(present->Present()) == range.size();
  }

  uint64_t hash_;
  uint64_t hashed_bytes_ = 0;
  bool is_known_ = true;
};

// The program's constants never change, and reading them would make them resident.
std::optional<uint64_t> ContentOfLinkedModel(const ModelIdentity& identity, LoadedObjects objects) {
  const LoadedObject* object = ObjectAt(objects, identity.inside);
  const auto address = reinterpret_cast<uintptr_t>(identity.inside);
  const LoadedObject::Segment* segment =
      object != nullptr ? object->LoadSegmentAt(address) : nullptr;
  if (segment == nullptr || (segment->p_flags & PF_W) != 0) return std::nullopt;
  const std::string_view build = object->BuildId();
  const uint64_t seed = identity.structure + (address - object->bias());
  // Without a build id, the object is known only within this run and until a dlclose.
  if (!build.empty()) return HashOfBytes(build.data(), build.size(), seed);
  return HashOfValue(std::array<uint64_t, 3>{address, g_monitor.objects.unload_count(),
                                             g_recorder.header().started_unix_nanoseconds},
                     seed);
}

std::optional<uint64_t> ContentOf(const ModelIdentity& identity, const SubgraphReader& reader) {
  std::optional<uint64_t> linked;
  if (!identity.mapping && identity.inside != nullptr) {
    g_monitor.objects.WithReadable(identity.inside, [&](LoadedObjects objects, bool /*is_all*/) {
      linked = ContentOfLinkedModel(identity, objects);
    });
  }
  if (linked) return linked;
  const AddressRange whole = identity.mapping           ? identity.mapping->range
                             : identity.are_bytes_whole ? identity.bytes
                                                        : AddressRange{};
  // One file can hold several models.
  ContentHash hash(
      identity.structure +
      (identity.mapping ? reinterpret_cast<uintptr_t>(identity.inside) - whole.begin : 0));
  hash.Add(whole);
  // Weights can lie in a file of their own, and the C API of TensorFlow 2.17 does not say where the
  // model is. The other subgraphs have no tensors yet, so their weights are then unknown.
  for (const abi::Tensor& tensor : reader.Tensors()) {
    if (HasConstantData(tensor) && !whole.Contains(tensor.data)) hash.Add(DataOf(tensor));
  }
  if (whole.size() == 0 && reader.SiblingCount() > 1) hash.MarkUnknown();
  return hash.value();
}

AddressRange SpanOfConstants(std::span<const abi::Tensor> tensors) {
  AddressRange span{UINTPTR_MAX, 0};
  for (const abi::Tensor& tensor : tensors) {
    if (!HasConstantData(tensor)) continue;
    span = {std::min(span.begin, DataOf(tensor).begin), std::max(span.end, DataOf(tensor).end)};
  }
  return span.end != 0 ? span : AddressRange{};
}

}  // namespace

[[gnu::noinline]] uint64_t HashOfBytes(const void* data, size_t bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(data, bytes, seed);
}

ModelIdentity IdentifyModel(const SubgraphReader& reader) {
  const std::span<const abi::Tensor> tensors = reader.Tensors();
  ModelIdentity identity;
  Fingerprint fingerprint;
  for (const abi::Tensor& tensor : tensors) {
    const std::string_view name = tensor.name != nullptr ? tensor.name : "";
    fingerprint.Add(tensor, name);
    identity.structure = HashOfBytes(name.data(), name.size(),
                                     (identity.structure + tensor.type) * 31 + tensor.bytes);
    if (HasConstantData(tensor)) identity.inside = tensor.data;
    if (identity.inside == nullptr && !name.empty()) identity.inside = name.data();
  }
  identity.fingerprint = fingerprint.value();
  identity.mapping = FileMappingAt(reinterpret_cast<uintptr_t>(identity.inside));
  if (!identity.mapping) {
    identity.bytes = FindModelBytes(tensors);
    identity.are_bytes_whole = identity.bytes.size() != 0;
    if (!identity.are_bytes_whole) identity.bytes = SpanOfConstants(tensors);
  }
  identity.content = ContentOf(identity, reader);
  return identity;
}

std::optional<uint64_t> HashOfFile(const MappedFile& file) {
  const NoCancellation no_cancellation;
  struct stat64 status{};
  if (file.version.bytes > static_cast<int64_t>(kMostHashedBytes) ||
      fstat64(file.descriptor, &status) != 0 || FileVersion::Of(status) != file.version) {
    return std::nullopt;
  }
  std::vector<char> chunk(32 << 10);
  uint64_t hash = 0;
  for (int64_t offset = 0; offset < file.version.bytes;) {
    const ssize_t bytes = pread64(file.descriptor, chunk.data(), chunk.size(), offset);
    if (bytes <= 0) return std::nullopt;
    hash = HashOfBytes(chunk.data(), bytes, hash);
    offset += bytes;
  }
  return hash;
}

}  // namespace tfmon
