#include "shim/rss/named_claims.h"

#include <algorithm>

namespace tfmon {
namespace {

bool IsWithin(AddressRange inner, AddressRange outer) {
  return outer.begin <= inner.begin && inner.end <= outer.end;
}

// The program can put its buffers anywhere, but a delegate's are whole blocks of its own.
bool Fits(const NamedRange& named, const Claim& claim) {
  if (named.detail == Detail::kTensorBuffers || named.detail == Detail::kKvCache ||
      named.detail == Detail::kModelBuffer) {
    return IsWithin(named.range, claim.range);
  }
  return (claim.part == Part::kDelegateSetup || claim.part == Part::kDelegateWorkspace) &&
         IsWithin(named.range, claim.range) && IsWithin(claim.range, named.range);
}

}  // namespace

std::vector<Claim> LinkedModels(const std::vector<NamedRange>& named,
                                const std::vector<Claim>& objects) {
  std::vector<Claim> models;
  for (const NamedRange& one : named) {
    const auto holds_it = [&](const Claim& object) { return IsWithin(one.range, object.range); };
    if (one.detail == Detail::kModelBuffer &&
        (models.empty() || models.back().range.end <= one.range.begin) &&
        std::any_of(objects.begin(), objects.end(), holds_it)) {
      models.push_back({one.range, Part::kModelMappings, Detail::kLinkedModel});
    }
  }
  return models;
}

void NameClaims(const std::vector<NamedRange>& named, std::vector<Claim>& claims) {
  std::vector<Claim> split;
  auto next = named.begin();
  for (Claim rest : claims) {
    for (; next != named.end() && next->range.begin < rest.range.end; ++next) {
      if (next->detail == Detail::kNone && rest.detail == Detail::kWeightCache &&
          IsWithin(next->range, rest.range))
        rest = {rest.range, Part::kModelMappings};
      if (next->detail == Detail::kNone || !Fits(*next, rest)) continue;
      if (rest.range.begin != next->range.begin)
        split.push_back({{rest.range.begin, next->range.begin}, rest.part, rest.detail});
      split.push_back({next->range, rest.part, next->detail});
      rest.range.begin = next->range.end;
    }
    if (rest.range.size() != 0) split.push_back(rest);
  }
  claims = std::move(split);
}

}  // namespace tfmon
