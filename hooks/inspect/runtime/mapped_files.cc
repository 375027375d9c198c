#include "hooks/inspect/runtime/mapped_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "buffer/format/model_facts.h"
#include "hooks/attach/runtime_api.h"
#include "hooks/graph/model_identity.h"
#include "hooks/model/advice_files.h"
#include "hooks/process/monitor.h"

namespace tfmon::inspect {
namespace {

void SetFact(FactKey key, uint32_t subject, int64_t value) {
  if (Fact* fact = g_recorder.catalog.FindFact(key, subject)) fact->value.Set(value);
}

// A file that is gone is known by its name alone.
FileVersion VersionOf(const Target& target, const TargetRegion& region) {
  Stat status{};
  if (stat64(target.PathOf(region).c_str(), &status) == 0) return FileVersion::Of(status);
  return {.inode = HashOfBytes(region.name.data(), region.name.size()) | 1};
}

// Only a running process has an environment and folders to look at.
std::string ChooseCacheFolder(const TargetIdentity& identity) {
  if (identity.root.empty()) return "";
  const std::string variables = '\0' + identity.environment;
  for (const auto [name, below] : kCacheVariables) {
    const size_t start = variables.find('\0' + std::string(name) + '=');
    if (start == std::string::npos) continue;
    std::string folder = &variables[variables.find('=', start) + 1];
    if (IsFitForCachePath(folder) && CanHoldCache(identity.root + folder + below, identity.user))
      return folder + below;
  }
  return CanHoldCache(identity.root + kSystemCacheFolder, identity.user) ? kSystemCacheFolder : "";
}

}  // namespace

MappedFiles::MappedFiles(const Target& target, Mirror& mirror) : target_(target), mirror_(mirror) {
  std::set<std::string_view> object_names;
  for (const TargetRegion& region : target.regions()) {
    if (!region.IsFile() || !region.is_accessible) continue;
    if (BeginsObject(target, region)) {
      object_names.insert(region.name);
      AddObject(region);
    }
    if (object_names.contains(region.name)) continue;
    const uintptr_t begin = mirror.ToLocal(region.range.begin);
    const Mapping mapping{
        .range = {begin, static_cast<uintptr_t>(begin + region.range.size())},
        .use = MappingUse::kFile,
        .file = {VersionOf(target, region), static_cast<uintptr_t>(begin - region.file_offset),
                 region.is_writable}};
    const Lock lock(g_monitor.mappings.mutex());
    g_monitor.mappings.Add(mapping);
  }
}

// An ELF file can also be mapped as plain data, and is then left out.
void MappedFiles::AddObject(const TargetRegion& first) {
  const auto header = target_.Read<ElfW(Ehdr)>(first.range.begin);
  using Segment = LoadedObject::Segment;
  if (!header || header->e_phentsize != sizeof(Segment) ||
      header->e_phoff % alignof(Segment) != 0 || header->e_phoff > PageBytes() ||
      header->e_phnum > (PageBytes() - header->e_phoff) / sizeof(Segment) ||
      target_.PathOf(first).empty())
    return;
  const uintptr_t start = mirror_.ToLocal(first.range.begin);
  const std::span segments(reinterpret_cast<const Segment*>(start + header->e_phoff),
                           header->e_phnum);
  const auto lowest = std::ranges::find(segments, PT_LOAD, &Segment::p_type);
  const auto dynamic = std::ranges::find(segments, PT_DYNAMIC, &Segment::p_type);
  if (lowest == segments.end()) return;
  const uint64_t bias = first.range.begin - (lowest->p_vaddr & -target_.identity().page_bytes);
  if (dynamic != segments.end()) {
    const uint64_t address = bias + dynamic->p_vaddr;
    const TargetRegion* data = target_.RegionAt(address);
    if (data == nullptr || data == &first || data->name != first.name ||
        mirror_.ToLocal(address) - start != address - first.range.begin)
      return;
  }
  const TargetRegion* program = target_.RegionAt(target_.identity().entry_point);
  const bool is_program = program != nullptr && program->name == first.name;
  objects_.emplace_back(dl_phdr_info{static_cast<uintptr_t>(bias + start - first.range.begin),
                                     is_program ? "" : first.name.c_str(), segments.data(),
                                     header->e_phnum});
}

void MappedFiles::ClaimData(Claims& claims) const {
  for (const LoadedObject& object : objects_) {
    const AddressRange data = object.AnonymousData();
    const uint64_t begin = mirror_.ToTarget(data.begin);
    if (mirror_.Has(data)) claims.Add({{begin, begin + data.size()}, Part::kCode});
  }
}

void MappedFiles::RecordSurroundings(ModelId model, const void* runtime_code) {
  SetFact(FactKey::kHasPython, 0, HasPython(objects_) ? 1 : 0);
  SetFact(FactKey::kCacheFolder, 0,
          g_recorder.catalog.InternName(ChooseCacheFolder(target_.identity())));
  if (const LoadedObject* runtime = ObjectAt(objects_, runtime_code)) {
    const RuntimeApi api = IdentifyApi(*runtime, objects_);
    SetFact(FactKey::kApi, model, static_cast<int64_t>(api.api));
    SetFact(FactKey::kRuntimeFeatures, model, api.features);
  }
  const Model& record = g_recorder.storage.model(model);
  const std::string_view path = g_recorder.storage.Blob(record.path);
  int64_t flags = 0;
  int64_t mapped_bytes = 0;
  int64_t resident_bytes = 0;
  for (const TargetRegion& region : target_.regions()) {
    if (path.empty() || region.name != path) continue;
    mapped_bytes += region.range.size();
    resident_bytes += region.resident_bytes;
    flags |= (target_.resident().BytesIn(region.range) != 0 ? kFileWasPatched : 0) |
             (region.is_writable ? kFileIsWritable : 0);
    if (!path.ends_with(" (deleted)")) flags |= FlagsOfModelFile(target_.PathOf(region), record);
  }
  SetFact(FactKey::kModelFile, model, flags);
  SetFact(FactKey::kModelMappedBytes, model, mapped_bytes);
  SetFact(FactKey::kModelResidentBytes, model, resident_bytes);
}

}  // namespace tfmon::inspect
