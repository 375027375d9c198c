// What became of an account's growth by the time that the capture was read.
#pragma once

#include <cstdint>

#include "report/analysis/leaks/judgement.h"
#include "report/model/time_series.h"

namespace tfmon::report::leaks {

// A sample that holds little of the growth has missed its source.
inline const GrowingSite* SiteOf(const AccountSeries& account, const Judgement& judgement) {
  const GrowingSite& site = account.site;
  return !site.frames.empty() && site.kept_bytes >= judgement.bytes / 50 ? &site : nullptr;
}

enum class Fate : uint8_t { kUnknown, kFreed, kKept };

// An exit frees other things too, so the level alone tells only at its extremes.
inline Fate FateOf(const AccountSeries& account, const Judgement& judgement) {
  if (account.final_bytes >= judgement.from_bytes + 0.75 * judgement.bytes) return Fate::kKept;
  if (account.final_bytes < judgement.bytes / 4) return Fate::kFreed;
  const GrowingSite* site = SiteOf(account, judgement);
  if (site == nullptr) return Fate::kUnknown;
  if (site->share_left >= 0.75) return Fate::kKept;
  return site->share_left < 0.25 ? Fate::kFreed : Fate::kUnknown;
}

}  // namespace tfmon::report::leaks
