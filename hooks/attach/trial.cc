#include "hooks/attach/trial.h"

#include <ctime>

#include "hooks/graph/graph_registry.h"
#include "hooks/graph/model_identity.h"

namespace tfmon {
namespace {

[[gnu::tls_model("initial-exec")]] constinit thread_local int64_t g_invoke_began = 0;

int64_t TrialNanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return int64_t{now.tv_sec} * 1'000'000'000 + now.tv_nsec;
}

// It gives none if an output lies in a delegate's buffer, or is a handle to something else.
std::optional<uint64_t> HashOfOutputs(const SubgraphReader& reader) {
  constexpr int32_t kResource = 14;
  constexpr int32_t kVariant = 15;
  uint64_t hash = 0;
  for (const int index : reader.Outputs()) {
    const abi::Tensor* tensor = reader.TensorAt(index);
    if (tensor == nullptr || tensor->bytes == 0) continue;
    if (tensor->data == nullptr || tensor->is_stale || tensor->type == kResource ||
        tensor->type == kVariant) {
      return {};
    }
    hash = HashOfBytes(tensor->data, tensor->bytes, hash);
  }
  return hash;
}

void AddToFact(FactKey key, int64_t amount) {
  if (Fact* fact = g_recorder.catalog.FindFact(key))
    fact->value.Set(fact->value.Get().value_or(0) + amount);
}

}  // namespace

[[gnu::cold]] void BeginTrialInvoke() { g_invoke_began = TrialNanoseconds(); }

[[gnu::cold]] void EndTrialInvoke(ThreadState& thread, const Graph& graph) {
  const InsideTfmon inside(thread);
  const int64_t nanoseconds = TrialNanoseconds() - g_invoke_began;
  const std::optional<uint64_t> hash = HashOfOutputs(graph.reader);
  const Lock lock(g_graphs.mutex());
  // Only 40 bits are added, so that the sum stays far from any value that the format reserves.
  hash ? AddToFact(FactKey::kOutputDigest, static_cast<int64_t>(*hash >> 24))
       : AddToFact(FactKey::kUnreadOutputs, 1);
  // An interpreter's first invoke faults its pages in.
  if (graph.invokes == 1) return;
  AddToFact(FactKey::kTimedInvokes, 1);
  AddToFact(FactKey::kTimedNanoseconds, nanoseconds);
}

}  // namespace tfmon
