#include "hooks/graph/model_table.h"

#include <sys/stat.h>

#include "buffer/os/page_map.h"
#include "buffer/os/process_maps.h"
#include "hooks/graph/model_file.h"

namespace tfmon {
namespace {

// Idle records are kept until they have this many nodes, which take about 2.5 MB. A record's fixed
// parts count as a few nodes.
constexpr size_t kKeptNodes = 2048;
constexpr size_t kNodesForARecord = 16;
// Large models pass that mark at once, so this many are kept whatever their size.
constexpr size_t kKeptVersions = 2;
constexpr size_t kKeptModels = 16;

void SetModelFact(FactKey key, ModelId id, int64_t value) {
  if (Fact* fact = g_recorder.catalog.FindFact(key, id)) fact->value.Set(value);
}

// Names and constants point into the model, wherever it lies.
Region FileRegionOf(const ModelIdentity& identity) {
  if (identity.region != nullptr) return *identity.region;
  const void* address = identity.inside;
  const NoCancellation no_cancellation;
  Region found;
  ForEachRegion("/proc/self/maps", [&](const Region& region) {
    if (region.range.Contains(address) && region.IsFile()) found = region;
  });
  return found;
}

bool IsWrittenSinceMapping(const ModelState& state, const FileVersion& mapped) {
  struct stat64 status{};
  if (stat64(state.source.path.c_str(), &status) != 0) return false;
  const FileVersion now = FileVersion::Of(status);
  return now.IsOfSameFileAs(mapped) && now != state.source.version;
}

// Equal versions of a file are not yet proof of equal bytes. The file may have been written to
// under the mapping, or twice within one tick of its times.
bool IsFileAsItWas(ModelState& state, const MappedFile& mapped) {
  if (IsWrittenSinceMapping(state, mapped.version)) return false;
  ModelSource& source = state.source;
  if (!source.early_hash) return true;
  const bool is_settled = !source.version.MayChangeUnseen(UnixNanoseconds());
  if (HashOfFile(mapped) != source.early_hash) return false;
  if (is_settled) source.early_hash.reset();
  return true;
}

bool IsSameModel(ModelState& state, const ModelIdentity& identity) {
  const ModelSource& source = state.source;
  if (source.structure != identity.structure) return false;
  // Failing any other proof, a live interpreter may be reading the very same memory.
  if (!identity.content || !source.content)
    return state.live_interpreters != 0 && source.inside == identity.inside;
  if (source.content != identity.content) return false;
  if (!identity.mapping || IsFileAsItWas(state, identity.mapping->file)) return true;
  state.source = {.structure = source.structure, .path = source.path};
  return false;
}

ModelSource SourceOfModel(const ModelIdentity& identity, const Region& region) {
  ModelSource source{.structure = identity.structure,
                     .content = identity.content,
                     .inside = identity.inside,
                     .path = region.name};
  if (!identity.mapping) return source;
  source.version = identity.mapping->file.version;
  struct stat64 status{};
  if (stat64(source.path.c_str(), &status) == 0 &&
      FileVersion::Of(status).IsOfSameFileAs(source.version)) {
    source.version = FileVersion::Of(status);
  }
  if (source.version.MayChangeUnseen(UnixNanoseconds())) {
    source.early_hash = HashOfFile(identity.mapping->file);
    if (!source.early_hash) source.content.reset();
  }
  return source;
}

void DescribeMappedModel(Model& model, const ModelIdentity& identity, const ModelSource& source,
                         const SubgraphReader& reader) {
  const NoCancellation no_cancellation;
  const AddressRange mapping = identity.mapping->range;
  model.bytes.Set(static_cast<int64_t>(mapping.size()));
  if (const AddressRange bytes = FindModelBytes(reader.Tensors()); bytes.size() != 0) {
    model.file_bytes.Set(static_cast<int64_t>(bytes.size()));
  } else if (source.path.ends_with(".tflite") && source.version.IsKnown()) {
    model.file_bytes.Set(source.version.bytes);
  }
  // Parsing touches the start of each buffer, and the kernel maps from 4 kB to 2 MB round each.
  if (const auto present = PageMap().Count(mapping)) model.parsed_bytes.Set(present->Present());
}

// Makes the record that of this model. One that has been another's keeps only what both share.
void Assign(ModelState& state, const ModelIdentity& identity, const SubgraphReader& reader) {
  const bool is_first = state.versions++ == 0;
  // LiteRT-LM maps its files with system calls of its own.
  Region region = identity.mapping || is_first ? FileRegionOf(identity) : Region{};
  if (!identity.mapping && !region.name.ends_with(".litertlm") && !region.name.ends_with(".tflite"))
    region = {};
  state.source = SourceOfModel(identity, region);
  if (state.id == kNoModel) return;
  Model& model = g_recorder.storage.model(state.id);
  if (identity.are_bytes_whole) {
    if (Fact* fact = g_recorder.catalog.FindFact(FactKey::kBufferOffset, state.id))
      fact->value.Set(static_cast<int64_t>(identity.bytes.begin % PageBytes()));
  }
  if (!is_first) {
    if (g_recorder.storage.Blob(model.path) != region.name) model.path = 0;
    if (Fact* fact = g_recorder.catalog.FindFact(FactKey::kModelIdentity, state.id))
      fact->value = {};
    return SetModelFact(FactKey::kModelVersions, state.id, state.versions);
  }
  if (state.is_shared) return;
  model.path = g_recorder.catalog.InternName(region.name);
  if (model.path != 0)
    SetModelFact(FactKey::kIsModelWritable, state.id, region.is_writable ? 1 : 0);
  if (state.source.content)
    SetModelFact(FactKey::kModelIdentity, state.id, static_cast<int64_t>(*state.source.content));
  if (identity.mapping) return DescribeMappedModel(model, identity, state.source, reader);
  model.bytes.Set(static_cast<int64_t>(identity.bytes.size()));
  if (identity.are_bytes_whole) model.file_bytes.Set(static_cast<int64_t>(identity.bytes.size()));
  model.name = g_recorder.catalog.InternName(
      NameOfModel(identity.are_bytes_whole ? identity.bytes : AddressRange{}, reader));
}

}  // namespace

ModelState& ModelTable::StateOf(ModelId id) {
  return models_.try_emplace(id, ModelState{.id = id}).first->second;
}

// Takes the latest, so that the earlier records stay those of one model each.
ModelState* ModelTable::FindIdleToReuse(uint64_t structure, bool& needs_shared) {
  size_t nodes = 0;
  size_t records = 0;
  size_t versions = 0;
  ModelState* alike = nullptr;
  ModelState* shared = nullptr;
  for (auto& [id, state] : models_) {
    if (state.live_interpreters != 0 || state.versions == 0) continue;
    nodes += state.nodes + kNodesForARecord;
    ++records;
    if (state.is_shared) {
      shared = &state;
    } else if (state.source.structure == structure) {
      alike = &state;
      ++versions;
    }
  }
  if (nodes < kKeptNodes) return nullptr;
  if (versions >= kKeptVersions) return alike;
  if (records < kKeptModels) return nullptr;
  needs_shared = true;
  return alike != nullptr ? alike : shared;
}

ModelState& ModelTable::Find(const ModelIdentity& identity, const SubgraphReader& reader) {
  for (auto& [id, state] : models_) {
    if (state.versions != 0 && IsSameModel(state, identity)) return state;
  }
  bool needs_shared = false;
  ModelState* state = FindIdleToReuse(identity.structure, needs_shared);
  if (state == nullptr) {
    state = &StateOf(g_recorder.catalog.AddModel(needs_shared ? 0 : identity.fingerprint));
    state->is_shared = needs_shared || state->id == kNoModel;
    if (needs_shared) g_recorder.storage.Note(Limitation::kManyModels);
  }
  Assign(*state, identity, reader);
  return *state;
}

}  // namespace tfmon
