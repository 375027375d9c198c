// Sums the accounts of call stacks into sites, and scales the sampled ones by their weights.
#include "report/model/sites.h"

#include <bit>
#include <map>

#include "report/read/parts.h"
#include "report/read/read_facts.h"

namespace tfmon::report {
namespace {

constexpr uint32_t kFirstFormatWithWeights = 4;

double WeightOf(const Account& account) {
  return static_cast<double>(uint64_t{1} << WeightShiftOf(account.sampling));
}

// An estimate can exceed the exact figure that it is a part of. These factors bring it back.
struct Excess {
  double drawn = 0;
  double room = 0;

  double Factor() const { return drawn > room ? std::max(room, 0.0) / drawn : 1; }
};

constexpr size_t kScaledFigures = 5;
std::array<double, kScaledFigures> FiguresToScale(const Counters& counters) {
  return {static_cast<double>(counters.allocations - counters.frees),
          static_cast<double>(counters.allocations), static_cast<double>(counters.allocated_bytes),
          static_cast<double>(counters.live_bytes), static_cast<double>(counters.bytes_at_peak)};
}

class SiteReader {
 public:
  SiteReader(Snapshot& snapshot, Facts& facts) : snapshot_(snapshot), facts_(facts) {}

  GrowingSites Read() {
    for (const Account& account : snapshot_.accounts) {
      if (HasSite(account)) AddToExcess(account);
    }
    for (AccountId id = 1; id < snapshot_.accounts.size(); ++id) {
      const Account& account = snapshot_.accounts[id];
      if (HasSite(account)) {
        ReadAccount(id, account);
      } else if (account.kind == AccountKind::kThreadStacks && account.label != 0) {
        growing_[id] = {.frames = StackOf(account), .kept_bytes = static_cast<double>(INT64_MAX)};
      } else if (IsSite(account.kind) && IsOldSample(account)) {
        ReadOldSample(account);
      }
    }
    for (const auto& [head, index] : site_of_head_) Finish(head, index);
    std::stable_sort(
        facts_.call_sites.begin(), facts_.call_sites.end(),
        [](const auto& a, const auto& b) { return a.figures.peak_bytes > b.figures.peak_bytes; });
    return std::move(growing_);
  }

 private:
  // What is gathered for a site, besides its figures.
  struct Sums {
    std::pair<bool, int64_t> rank{false, -1};  // Of the stack that stands for it.
    BlobId stack = 0;
    Figures exact;
    double probed_bytes = 0;
    double untouched_bytes = 0;
    bool is_in_invokes = false;
  };

  bool IsOldSample(const Account& account) const {
    return facts_.format_version < kFirstFormatWithWeights && account.sampling != Sampling::kAsked;
  }
  // With no allocations, all its blocks turned out to be tensors.
  bool HasSite(const Account& account) const {
    return IsSite(account.kind) && account.counters.allocations != 0 && !IsOldSample(account);
  }

  std::vector<uint64_t> StackOf(const Account& account) {
    std::vector<uint64_t> frames = snapshot_.CopyItems<uint64_t>(account.label);
    for (const uint64_t frame : frames) ReadPythonFunction(snapshot_, frame, facts_);
    return frames;
  }

  void AddToExcess(const Account& account) {
    const auto [entry, is_new] = excess_.try_emplace(account.parent);
    const auto whole = FiguresToScale(snapshot_.accounts[account.parent].counters);
    const auto part = FiguresToScale(account.counters);
    for (size_t figure = 0; figure < kScaledFigures; ++figure) {
      Excess& excess = entry->second[figure];
      if (is_new) excess.room = whole[figure];
      if (WeightOf(account) > 1) {
        excess.drawn += part[figure] * WeightOf(account);
      } else {
        excess.room -= part[figure];
      }
    }
  }

  Figures EstimateOf(const Account& account) {
    if (WeightOf(account) == 1) return FiguresOf(account.counters);
    std::array<int64_t, kScaledFigures> scaled{};
    const auto counted = FiguresToScale(account.counters);
    for (size_t figure = 0; figure < kScaledFigures; ++figure) {
      // It rounds down, so that the parts never sum to more than the whole.
      scaled[figure] = Rounded(
          counted[figure] * WeightOf(account) * excess_[account.parent][figure].Factor() - 0.49);
    }
    const auto [live_blocks, allocations, allocated_bytes, live_bytes, bytes_at_peak] = scaled;
    return {.allocations = allocations,
            .frees = allocations - std::min(live_blocks, allocations),
            .allocated_bytes = allocated_bytes,
            .live_bytes = live_bytes,
            .peak_bytes = std::max(live_bytes, bytes_at_peak),
            .bytes_at_peak = bytes_at_peak};
  }

  void ReadAccount(AccountId id, const Account& account) {
    std::vector<uint64_t> frames = StackOf(account);
    const std::span<const uint64_t> key = KeyOfSite(facts_, frames);
    const auto [known, is_new] =
        site_of_key_.try_emplace({account.parent, {key.begin(), key.end()}}, facts_.sites.size());
    const size_t index = known->second;
    if (is_new) {
      facts_.sites.push_back({account.owner, snapshot_.accounts[account.parent].kind});
      sums_.emplace_back();
    }
    const bool has_state = facts_.format_version >= kFirstFormatWithWeights;
    site_of_head_[has_state ? account.site.head : id] = index;

    const Figures figures = EstimateOf(account);
    Site& site = facts_.sites[index];
    AddPart(site.figures, figures);
    site.is_estimate = site.is_estimate || account.sampling >= Sampling::kDrawn;
    site.variance += (WeightOf(account) - 1) * static_cast<double>(figures.bytes_at_peak) *
                     static_cast<double>(account.counters.allocated_bytes) /
                     static_cast<double>(account.counters.allocations);
    Sums& sums = sums_[index];
    if (account.sampling < Sampling::kDrawn) AddPart(sums.exact, figures);
    sums.is_in_invokes = sums.is_in_invokes || account.counters.steady_allocations != 0;
    if (has_state) {
      auto& [samples, threads] = threads_of_stack_[account.label];
      samples += static_cast<double>(account.counters.allocations);
      threads += account.site.threads;
      sums.probed_bytes += static_cast<double>(account.site.probed_bytes);
      sums.untouched_bytes += static_cast<double>(account.site.untouched_bytes);
    }
    // A stack with one sample of a large weight must not stand for the site.
    const int64_t held = std::max(account.counters.bytes_at_peak, account.counters.live_bytes);
    if (const std::pair rank(held > 0, std::max(held, account.counters.peak_bytes));
        rank > sums.rank) {
      sums.rank = rank;
      sums.stack = account.label;
      site.frames = frames;
    }
    if (account.kind != AccountKind::kCallSite) return;
    CallSite call_site{account.owner, std::move(frames), figures, index};
    if (account.sampling == Sampling::kAsked)
      return facts_.call_sites.push_back(std::move(call_site));
    const auto [stack_index, is_new_stack] =
        stack_of_label_.try_emplace({account.parent, account.label}, facts_.sampled_stacks.size());
    if (is_new_stack) return facts_.sampled_stacks.push_back(std::move(call_site));
    AddPart(facts_.sampled_stacks[stack_index->second].figures, figures);
  }

  void Finish(AccountId head, size_t index) {
    constexpr double kLeastThreads = 12;
    constexpr double kLeastShareOfNewThreads = 0.9;
    Site& site = facts_.sites[index];
    const Sums& sums = sums_[index];
    // A stray sample beside large blocks would only add noise to their exact figures.
    const auto is_nearly_exact = [&](int64_t Figures::* figure) {
      return site.figures.*figure - sums.exact.*figure <= sums.exact.peak_bytes / 100;
    };
    if (sums.exact.allocations != 0 && is_nearly_exact(&Figures::bytes_at_peak) &&
        is_nearly_exact(&Figures::live_bytes)) {
      site.figures = sums.exact;
      site.is_estimate = false;
      site.variance = 0;
    }
    // The peak of the blocks is no moment of the mappings', so these have their own.
    if (site.IsMapped())
      site.figures.bytes_at_peak = std::max(site.figures.peak_bytes, site.figures.live_bytes);
    if (sums.probed_bytes > 0 &&
        sums.probed_bytes >= static_cast<double>(site.figures.bytes_at_peak) / 2)
      site.untouched_share = std::clamp(sums.untouched_bytes / sums.probed_bytes, 0.0, 1.0);
    if (head == 0 || head >= snapshot_.accounts.size() || !IsSite(snapshot_.accounts[head].kind) ||
        std::ranges::all_of(snapshot_.accounts[head].tracks,
                            [](const Track& track) { return track.history == 0; }))
      return;
    const auto [samples, threads] = threads_of_stack_[sums.stack];
    growing_[head] = {.index = index,
                      .frames = site.frames,
                      .is_in_invokes = sums.is_in_invokes,
                      .is_once_per_thread =
                          threads >= std::max(kLeastThreads, kLeastShareOfNewThreads * samples)};
  }

  // Format 3 kept only a site's levels at a few looks. The one that gained most is its account's.
  void ReadOldSample(const Account& account) {
    struct Looks {
      int64_t first_bytes;
      int64_t latest_bytes;
      int64_t highest_bytes;
      int64_t deepest_fall;
      uint64_t skipped_blocks;
      uint32_t risen_at;
      uint32_t count;  // In the parent.
    };
    const auto looks = std::bit_cast<Looks>(account.site);
    const auto parents = std::bit_cast<Looks>(snapshot_.accounts[account.parent].site);
    const Counters& counters = account.counters;
    if (looks.risen_at < (parents.count + 1) / 2 || counters.allocations == 0 || account.label == 0)
      return;
    const double kept =
        (static_cast<double>(looks.latest_bytes) - static_cast<double>(looks.first_bytes) -
         static_cast<double>(looks.deepest_fall)) *
        (1 + static_cast<double>(looks.skipped_blocks) / static_cast<double>(counters.allocations));
    const auto best = growing_.find(account.parent);
    if (kept <= (best != growing_.end() ? best->second.kept_bytes : 0)) return;
    growing_[account.parent] = {
        .frames = StackOf(account),
        .kept_bytes = kept,
        .share_left = static_cast<double>(counters.live_bytes) /
                      static_cast<double>(std::max<int64_t>(1, looks.latest_bytes)),
        .is_in_invokes = counters.steady_allocations != 0};
  }

  Snapshot& snapshot_;
  Facts& facts_;
  std::map<AccountId, std::array<Excess, kScaledFigures>> excess_;  // By parent.
  std::map<std::pair<AccountId, std::vector<uint64_t>>, size_t> site_of_key_;
  std::map<std::pair<AccountId, uint64_t>, size_t> stack_of_label_;
  std::map<AccountId, size_t> site_of_head_;
  std::map<BlobId, std::pair<double, double>> threads_of_stack_;  // With its samples first.
  std::vector<Sums> sums_;                                        // By site.
  GrowingSites growing_;
};

}  // namespace

GrowingSites ReadSites(Snapshot& snapshot, Facts& facts) {
  facts.samples_sites = snapshot.FactOf(FactKey::kSamplesSites) == 1;
  facts.are_sites_full = snapshot.FactOf(FactKey::kSitesFull) == 1;
  return SiteReader(snapshot, facts).Read();
}

}  // namespace tfmon::report
