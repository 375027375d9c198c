#include "report/analysis/leaks/site_trends.h"

#include <algorithm>

#include "report/analysis/leaks/thresholds.h"

namespace tfmon::report::leaks {
namespace {

// A site's growth over the span of its account's trend.
struct SiteGain {
  const GrowingSite* site = nullptr;
  double bytes = 0;
  double blocks = 0;
  double rises = 1;  // The windows in which it rose. With few, the estimate is rough.
};

// Only bytes that stay until the trend's end count. The last eighth cannot tell, so a batch that is
// filling just then is no growth.
SiteGain GainOf(const GrowingSite& site, const Trend& trend) {
  const TimeSeries& series = site.series;
  if (series.windows.empty()) return {&site, std::min(site.kept_bytes, trend.bytes), trend.blocks};
  const Window* first = &series.At(std::max(trend.from, site.known_from));
  const Window* last = &series.At(trend.to);
  if (last <= first) last = &series.windows.back();
  if (last <= first) return {};
  const auto floor_from = [&](const Window* begin) {
    return std::min_element(begin, last + 1, [](auto& a, auto& b) { return a.low < b.low; });
  };
  const Window* end = trend.shape == Shape::kSteady ? last - (last - first) / 8 : last;
  const Window* middle = first + (end - first) / 2;
  const Window& from = *floor_from(first);
  const Window& to = *floor_from(end);
  const double gained = to.low - from.low;
  if (gained <= 0 || to.low - floor_from(middle)->low < kLeastLatePace * gained / 2) return {};
  double rises = 0;
  double highest = 0;
  double deepest_fall = 0;
  for (const Window* window = first; window != end; ++window) {
    rises += window[1].low > window[0].low ? 1 : 0;
    highest = std::max(highest, window->high);
    deepest_fall = std::max(deepest_fall, highest - window[1].low);
  }
  // A queue that wanders ends above its start half of the time.
  if (gained < kLeastTimesASitesFall * deepest_fall && gained < trend.bytes / 4) return {};
  const double factor =
      (trend.to - trend.from) / (static_cast<double>(end - first) * series.window_span);
  return {&site, gained * factor, (to.blocks - from.blocks) * factor, std::max(rises, 1.0)};
}

// Largest first. One or two samples that stayed say little, unless they are most of the growth.
std::vector<SiteGain> GainsOf(const AccountSeries& account, const Trend& trend) {
  constexpr double kLeastRisesOfAMinorSite = 4;
  std::vector<SiteGain> gains;
  for (const GrowingSite& site : account.sites) {
    const SiteGain gain = GainOf(site, trend);
    if (gain.bytes > 0 &&
        (gain.rises >= kLeastRisesOfAMinorSite || gain.bytes >= trend.bytes / 4 ||
         (site.series.windows.empty() && gain.bytes >= kLeastSiteShare * trend.bytes)))
      gains.push_back(gain);
  }
  std::stable_sort(gains.begin(), gains.end(),
                   [](const SiteGain& a, const SiteGain& b) { return a.bytes > b.bytes; });
  return gains;
}

// Whether the sites fall short of the trend by no more than three of their standard errors.
bool ExplainAll(const std::vector<SiteGain>& gains, double sum, const Trend& trend) {
  double variance = 0;
  for (const SiteGain& gain : gains) variance += gain.bytes * gain.bytes / gain.rises;
  const double shortfall = (1 - kUnsampledShare) * trend.bytes - sum;
  return shortfall <= 0 || shortfall * shortfall <= 9 * variance;
}

AccountTrend PartOf(const AccountTrend& whole, const SiteGain& gain) {
  AccountTrend part = whole;
  part.is_part = true;
  part.site = gain.site;
  const double share = gain.bytes / whole.trend.bytes;
  for (double* figure : {&part.trend.bytes, &part.trend.bytes_in_all, &part.trend.rate})
    *figure *= share;
  part.trend.blocks = gain.blocks;
  if (gain.site != nullptr) {
    part.series = &gain.site->series;
    const double known_from = std::max(whole.trend.from, gain.site->known_from);
    part.trend.from_bytes = std::max(
        part.series->At(known_from).low - part.trend.rate * (known_from - whole.trend.from), 0.0);
  }
  return part;
}

StateAtExit StateOfSite(const GrowingSite* site) {
  if (site == nullptr) return StateAtExit::kUnknown;
  if (site->share_left >= kKeptShare) return StateAtExit::kKept;
  return site->share_left < kFreedShare ? StateAtExit::kFreed : StateAtExit::kUnknown;
}

}  // namespace

std::vector<AccountTrend> SplitBySite(const AccountTrend& whole) {
  std::vector<SiteGain> gains = whole.account != nullptr && whole.trend.bytes > 0
                                    ? GainsOf(*whole.account, whole.trend)
                                    : std::vector<SiteGain>();
  if (gains.empty()) return {whole};
  // With one site, the account's own series and blocks serve, which are exact.
  AccountTrend all_at_one_site = whole;
  all_at_one_site.site = gains[0].site;
  if (gains[0].site->series.windows.empty()) return {all_at_one_site};
  std::erase_if(gains, [](const SiteGain& gain) { return gain.site->series.windows.empty(); });
  double sum = 0;
  for (const SiteGain& gain : gains) sum += gain.bytes;
  const double factor = ExplainAll(gains, sum, whole.trend) ? whole.trend.bytes / sum : 1;
  gains.resize(std::min(gains.size(), kMostSitesInAnAccount));
  SiteGain rest{nullptr, whole.trend.bytes, whole.trend.blocks};
  std::vector<AccountTrend> parts;
  for (SiteGain& gain : gains) {
    gain.bytes *= factor;
    gain.blocks *= factor;
    rest.bytes -= gain.bytes;
    rest.blocks -= gain.blocks;
    parts.push_back(PartOf(whole, gain));
  }
  if (rest.bytes >= 1) parts.push_back(PartOf(whole, rest));
  if (parts.size() == 1) return {all_at_one_site};
  return parts;
}

const GrowingSite* MainSiteOf(const AccountSeries& account, const Trend& trend) {
  const std::vector<SiteGain> gains = GainsOf(account, trend);
  return gains.empty() ? nullptr : gains[0].site;
}

// An exit frees other blocks too, so between the extremes only the site can tell.
StateAtExit StateAtExitOf(const AccountSeries& account, const Trend& trend) {
  if (account.final_bytes >= trend.from_bytes + kKeptShare * trend.bytes) return StateAtExit::kKept;
  if (account.final_bytes < kFreedShare * trend.bytes) return StateAtExit::kFreed;
  return StateOfSite(MainSiteOf(account, trend));
}

StateAtExit StateAtExitOf(const AccountTrend& one) {
  return one.is_part ? StateOfSite(one.site) : StateAtExitOf(*one.account, one.trend);
}

}  // namespace tfmon::report::leaks
