// Marks what the graphs know of the claims: which are packed weights, a model, and so on.
#pragma once

#include <vector>

#include "hooks/graph/partition.h"
#include "shim/rss/claim.h"

namespace tfmon {

// All lists are in the order of their addresses. A range that fits none has been freed, and is
// ignored.
void NameClaims(const std::vector<NamedRange>& named, std::vector<Claim>& claims);

// The models that lie inside loaded objects.
std::vector<Claim> LinkedModels(const std::vector<NamedRange>& named,
                                const std::vector<Claim>& objects);

}  // namespace tfmon
