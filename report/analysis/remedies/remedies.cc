#include "report/analysis/remedies/remedies.h"

#include <algorithm>
#include <tuple>

#include "report/analysis/remedies/proposals.h"

namespace tfmon::report {
namespace {

bool CanAdviseOn(const Facts& facts) {
  return !facts.is_partial && (facts.sees_malloc || facts.IsSnapshot());
}

std::optional<Remedy> IfWorthwhile(std::optional<Remedy> remedy) {
  if (remedy && std::max(remedy->RssBytes(), remedy->anonymous_bytes) < advice::kLeastSavedBytes)
    return {};
  return remedy;
}

// The workers that each hold their own packed copy of one of the remedy's models.
int64_t WorkersThatGain(const Facts& facts, const Remedy& remedy) {
  const auto gains = [&](const Worker& worker) {
    return worker.is_concurrent && std::ranges::any_of(remedy.models, [&](int model) {
             return std::ranges::any_of(worker.packed_bytes, [&](const auto& packed) {
               return packed.first == facts.models[model].identity;
             });
           });
  };
  return std::max<int64_t>(std::ranges::count_if(facts.workers, gains), 1);
}

// A file's pages count once, however many workers read them.
void SetSavingsInRun(const Facts& facts, Remedy& remedy) {
  const int64_t workers = remedy.is_for_the_run ? 1 : WorkersThatGain(facts, remedy);
  remedy.footprint_bytes = ClampedSize(remedy.anonymous_bytes) * workers;
  remedy.working_set_bytes = ClampedSize(remedy.footprint_bytes - remedy.file_pages_bytes);
}

}  // namespace

std::map<int64_t, int64_t> RepeatedByIdentity(const std::vector<Worker>& workers) {
  std::map<int64_t, int64_t> largest;
  std::map<int64_t, int64_t> repeated;
  for (const Worker& worker : workers) {
    if (!worker.is_concurrent) continue;
    for (const auto& [identity, packed] : worker.packed_bytes) {
      repeated[identity] += std::min(packed, largest[identity]);
      largest[identity] = std::max(packed, largest[identity]);
    }
  }
  return repeated;
}

std::string FlagsToApply(std::string_view key) {
  return "--apply " + std::string(key) + (key == "file_backed_weights" ? " --cache DIR" : "");
}

std::optional<Remedy> SharingRemedyFor(const Facts& facts) {
  if (!facts.breakdown || !CanAdviseOn(facts)) return {};
  const advice::RunUsage run(facts, *facts.breakdown);
  std::optional<Remedy> flag = IfWorthwhile(advice::FileBackedWeights(run));
  return flag ? flag : IfWorthwhile(advice::WeightCache(run));
}

std::vector<Remedy> RemediesOf(const Facts& facts) {
  if (!facts.breakdown || !CanAdviseOn(facts)) return {};
  const advice::RunUsage run(facts, *facts.breakdown);
  std::vector<Remedy> remedies;
  for (const auto propose : advice::kProposals) {
    if (std::optional<Remedy> remedy = IfWorthwhile(propose(run)))
      remedies.push_back(std::move(*remedy));
  }
  for (Remedy& remedy : remedies) SetSavingsInRun(facts, remedy);
  const auto merit_of = [](const Remedy& remedy) {
    const bool saves_only_rss = remedy.working_set_bytes == 0 && remedy.footprint_bytes == 0;
    return std::tuple(!saves_only_rss, remedy.is_flag, !remedy.is_bound, remedy.working_set_bytes,
                      remedy.footprint_bytes, remedy.RssBytes());
  };
  std::stable_sort(remedies.begin(), remedies.end(),
                   [&](const Remedy& a, const Remedy& b) { return merit_of(a) > merit_of(b); });
  return remedies;
}

namespace {

// The pools of anonymous memory that a remedy takes from, as bits. One that moves or shares weights
// without changing the RSS takes the packed ones.
uint32_t PoolsOf(const Remedy& remedy) {
  uint32_t pools = 0;
  for (size_t pool = 0; pool < kPoolCount; ++pool)
    pools |=
        remedy.rss_bytes[pool] != 0 && static_cast<Pool>(pool) != Pool::kModel ? 1U << pool : 0;
  const bool takes_packed = pools == 0 || (remedy.is_flag && remedy.file_pages_bytes != 0);
  return takes_packed ? pools | 1U << static_cast<size_t>(Pool::kPacked) : pools;
}

// Two remedies that take from one pool may take the same bytes, so they are not combined.
Selection Combine(const std::vector<Remedy>& remedies, uint32_t chosen) {
  Selection selection;
  uint32_t pools = 0;
  for (size_t index = 0; index < remedies.size(); ++index) {
    const Remedy& remedy = remedies[index];
    if ((chosen >> index & 1) == 0 || remedy.is_bound || (pools & PoolsOf(remedy)) != 0) continue;
    pools |= PoolsOf(remedy);
    selection.remedies.push_back(&remedy);
    selection.saved_bytes += remedy.working_set_bytes;
  }
  return selection;
}

int64_t NewModelsIn(const Selection& selection) {
  return std::count_if(selection.remedies.begin(), selection.remedies.end(),
                       [](const Remedy* one) { return one->changes_model; });
}

}  // namespace

Selection Select(const std::vector<Remedy>& remedies, int64_t wanted_bytes) {
  const auto merit_of = [&](const Selection& selection) {
    return std::tuple(std::min(selection.saved_bytes, wanted_bytes), -NewModelsIn(selection),
                      -std::ranges::count(selection.remedies, false, &Remedy::is_flag),
                      -std::ssize(selection.remedies), selection.saved_bytes);
  };
  Selection best;
  // There is one remedy of each kind at most, so a few thousand sets.
  for (uint32_t chosen = 1; chosen < 1U << remedies.size(); ++chosen) {
    Selection selection = Combine(remedies, chosen);
    if (merit_of(selection) > merit_of(best)) best = std::move(selection);
  }
  return best;
}

}  // namespace tfmon::report
