#include "shim/rss/advice_facts.h"

#include <map>
#include <optional>

#include "buffer/format/model_facts.h"
#include "hooks/process/monitor.h"
#include "shim/rss/file_status.h"
#include "shim/rss/runtime_api.h"

namespace tfmon {
namespace {

void SetFact(FactKey key, uint32_t subject, int64_t value) {
  Fact* fact = g_recorder.catalog.FindFact(key, subject);
  // Even a store of the same value would have the page written to the disk.
  if (fact != nullptr && fact->value.Get() != value) fact->value.Set(value);
}

std::optional<int64_t> FactOf(FactKey key, uint32_t subject) {
  const Fact* fact = g_recorder.catalog.FindFact(key, subject);
  return fact != nullptr ? fact->value.Get() : std::nullopt;
}

std::string PathOfModel(uint32_t model) {
  return std::string(g_recorder.storage.Blob(Load(g_recorder.storage.model(model).path)));
}

// Each runtime is examined once, when its first model is met.
void RecordApis(uint32_t model_count) {
  std::map<int64_t, RuntimeApi> known;
  for (uint32_t model = 0; model < model_count; ++model) {
    const std::optional<int64_t> code = FactOf(FactKey::kRuntimeCode, model);
    if (!code) continue;
    if (const auto api = FactOf(FactKey::kApi, model)) {
      known[*code] = {static_cast<Api>(*api),
                      static_cast<int>(FactOf(FactKey::kRuntimeFeatures, model).value_or(0))};
      continue;
    }
    if (!known.contains(*code)) {
      g_monitor.objects.WithReadable(nullptr, [&](LoadedObjects objects, bool /*is_all*/) {
        const auto* address = reinterpret_cast<const void*>(static_cast<uintptr_t>(*code));
        const LoadedObject* runtime = ObjectAt(objects, address);
        if (runtime == nullptr) return;
        known[*code] = IdentifyApi(*runtime, objects);
        SetFact(FactKey::kHasPython, 0, HasPython(objects) ? 1 : 0);
      });
    }
    if (const auto found = known.find(*code); found != known.end()) {
      SetFact(FactKey::kRuntimeFeatures, model, found->second.features);
      SetFact(FactKey::kApi, model, static_cast<int64_t>(found->second.api));
    }
  }
}

}  // namespace

AdviceFacts::AdviceFacts() {
  for (uint32_t model = 0; model < g_recorder.storage.Count(Table::kModels); ++model) {
    if (std::string path = PathOfModel(model); !path.empty()) files_[std::move(path)] = {};
  }
}

void AdviceFacts::Add(const Region& region) {
  const auto found = region.IsFile() ? files_.find(region.name) : files_.end();
  if (found == files_.end()) return;
  FileMappings& file = found->second;
  file.mapped_bytes += static_cast<int64_t>(region.range.size());
  file.resident_bytes += region.resident_bytes;
  if (region.anonymous_bytes + region.swapped_bytes != 0) file.flags |= kFileWasPatched;
  if (region.is_writable) file.flags |= kFileIsWritable;
}

void AdviceFacts::RecordFile(uint32_t model) const {
  const auto found = files_.find(PathOfModel(model));
  if (found == files_.end()) return;
  const auto& [path, file] = *found;
  int flags = file.flags;
  if (const auto status =
          file.mapped_bytes != 0 ? StatusOf(UnescapeMapsPath(path)) : std::nullopt) {
    flags |= kFileExists | (status->is_in_memory ? kFileIsInMemory : 0);
    if (g_recorder.storage.model(model).file_bytes.Get() == status->bytes) flags |= kFileIsTheModel;
  }
  SetFact(FactKey::kModelFile, model, flags);
  SetFact(FactKey::kModelMappedBytes, model, file.mapped_bytes);
  SetFact(FactKey::kModelResidentBytes, model, file.resident_bytes);
}

void AdviceFacts::Record() const {
  constexpr size_t kBytesForEachModel = 512;
  const auto count = static_cast<uint32_t>(g_recorder.storage.Count(Table::kModels));
  if (count == 0 || !HasRoomFor(count * kBytesForEachModel)) return;
  for (uint32_t model = 0; model < count; ++model) RecordFile(model);
  RecordApis(count);
  SetFact(FactKey::kCacheFolder, 0, g_recorder.catalog.InternName(ChooseCacheFolder()));
}

}  // namespace tfmon
