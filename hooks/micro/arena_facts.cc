#include "hooks/micro/arena_facts.h"

namespace tfmon::micro {
namespace {

// Arenas whose model was not found are told apart by their heads.
bool IsSameUse(const MicroArena& a, const MicroArena& b) {
  return a.model_structure == b.model_structure && a.doubt == b.doubt &&
         a.head_bytes == b.head_bytes && a.is_recording == b.is_recording &&
         a.is_preserved == b.is_preserved;
}

}  // namespace

void RecordRuntime(Catalog& catalog, std::string_view path) {
  if (Fact* fact = catalog.FindFact(FactKey::kMicroRuntime))
    fact->value.Set(catalog.InternName(path));
}

StoreBlob BlobsOf(Catalog& catalog) {
  return [&catalog](std::string_view bytes) { return catalog.Intern(bytes); };
}

void RecordArena(Catalog& catalog, const Tables& tables, const MicroArena& read) {
  for (uint32_t place = 0; place < kMostMicroArenas; ++place) {
    Fact* fact = catalog.FindFact(FactKey::kMicroArena, place);
    if (fact == nullptr) break;
    MicroArena known{};
    const std::string_view stored = tables.Blob(fact->value.Get().value_or(0));
    stored.copy(reinterpret_cast<char*>(&known), sizeof known);
    if (!stored.empty() && !IsSameUse(known, read)) continue;
    const BlobId blob = catalog.Intern({reinterpret_cast<const char*>(&read), sizeof read});
    if (blob != 0) fact->value.Set(blob);
    break;
  }
}

}  // namespace tfmon::micro
