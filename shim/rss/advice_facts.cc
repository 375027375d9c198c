#include "shim/rss/advice_facts.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <optional>
#include <string>

#include "buffer/format/model_facts.h"
#include "hooks/attach/runtime_api.h"
#include "hooks/model/advice_files.h"
#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

// The folders of kCacheVariables, or null.
constinit std::array<const std::string*, kCacheVariables.size()> g_cache_folders{};

// Gives the first folder that is on a disk, and that this process can write to or make, if any.
std::string ChooseCacheFolder() {
  for (const std::string* folder : g_cache_folders) {
    if (folder != nullptr && CanHoldCache(*folder, geteuid())) return *folder;
  }
  return CanHoldCache(kSystemCacheFolder, geteuid()) ? kSystemCacheFolder : "";
}

void SetFact(FactKey key, uint32_t subject, int64_t value) {
  Fact* fact = g_recorder.catalog.FindFact(key, subject);
  if (fact != nullptr) fact->value.Set(value);
}

std::optional<int64_t> FactOf(FactKey key, uint32_t subject) {
  const Fact* fact = g_recorder.catalog.FindFact(key, subject);
  return fact != nullptr ? fact->value.Get() : std::nullopt;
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
      });
    }
    if (const auto found = known.find(*code); found != known.end()) {
      SetFact(FactKey::kRuntimeFeatures, model, found->second.features);
      SetFact(FactKey::kApi, model, static_cast<int64_t>(found->second.api));
    }
  }
}

constexpr int64_t kFileStatusFlags = kFileExists | kFileIsTheModel | kFileIsInMemory;

bool HasRoomForFacts(size_t models) {
  constexpr size_t kBytesForEachModel = 512;
  return HasRoomFor(models * kBytesForEachModel);
}

void RecordFileStatus(uint32_t id) {
  const Model& model = g_recorder.storage.model(id);
  const std::string path(g_recorder.storage.Blob(Load(model.path)));
  if (path.empty()) return;
  const int64_t others = FactOf(FactKey::kModelFile, id).value_or(0) & ~kFileStatusFlags;
  SetFact(FactKey::kModelFile, id, others | FlagsOfModelFile(UnescapeMapsPath(path), model));
}

}  // namespace

void RememberCacheFolders() {
  for (size_t index = 0; index < kCacheVariables.size(); ++index) {
    const auto [variable, below] = kCacheVariables[index];
    if (const char* value = secure_getenv(variable); value != nullptr && IsFitForCachePath(value))
      g_cache_folders[index] = new std::string(std::string(value) + below);
  }
}

void RecordLanguages() {
  g_monitor.objects.WithReadable(nullptr, [](LoadedObjects objects, bool is_all) {
    if (!is_all) return;
    SetFact(FactKey::kHasPython, 0, HasPython(objects) ? 1 : 0);
    g_recorder.header().managed_heap.Set(static_cast<int64_t>(FindManagedHeap(objects)));
  });
}

void RecordModelSurroundings(uint32_t first_model) {
  const auto count = static_cast<uint32_t>(g_recorder.storage.Count(Table::kModels));
  if (first_model >= count || !HasRoomForFacts(count - first_model)) return;
  for (uint32_t model = first_model; model < count; ++model) RecordFileStatus(model);
  RecordApis(count);
  if (first_model != 0) return;
  RecordLanguages();
  SetFact(FactKey::kCacheFolder, 0, g_recorder.catalog.InternName(ChooseCacheFolder()));
}

void RecordModelFiles(const ScanResult& scan, const Breakdown& breakdown, WorkBudget& budget) {
  constexpr int64_t kModelCost = 600;
  constexpr int64_t kFileStatusCost = 10'000;
  // Each file gets its share of what the estimate has added to all models, or taken from them.
  const PartBytes measured = scan.breakdown[Part::kModelMappings];
  const int64_t change = breakdown[Part::kModelMappings].resident - measured.resident;
  const int64_t room = change > 0 ? measured.reserved - measured.resident : measured.resident;
  const double share =
      room > 0 ? std::min(static_cast<double>(change) / static_cast<double>(room), 1.0) : 0;

  // If the budget runs out, the oldest models keep their earlier figures.
  auto model = static_cast<uint32_t>(g_recorder.storage.Count(Table::kModels));
  while (model-- != 0 && !budget.IsSpent() && HasRoomForFacts(1)) {
    budget.Charge(kModelCost + (budget.IsStep() ? 0 : kFileStatusCost));
    const BlobId path = Load(g_recorder.storage.model(model).path);
    if (g_recorder.storage.Blob(path).empty()) continue;
    const auto found = scan.model_files.find(path);
    const ModelFileUse file = found != scan.model_files.end() ? found->second : ModelFileUse();
    if (!budget.IsStep()) RecordFileStatus(model);
    const int64_t status = FactOf(FactKey::kModelFile, model).value_or(0) & kFileStatusFlags;
    SetFact(FactKey::kModelFile, model,
            (file.mapped_bytes != 0 || budget.IsStep() ? status : 0) |
                (file.was_patched ? kFileWasPatched : 0) |
                (file.is_writable ? kFileIsWritable : 0));
    const int64_t own_room =
        change > 0 ? file.mapped_bytes - file.resident_bytes : file.resident_bytes;
    SetFact(FactKey::kModelMappedBytes, model, file.mapped_bytes);
    SetFact(FactKey::kModelResidentBytes, model,
            file.resident_bytes + static_cast<int64_t>(static_cast<double>(own_room) * share));
  }
}

}  // namespace tfmon
