// Gives each model its record in the capture, which all of its interpreters share.
//
// A record costs about a kilobyte for each node and cannot be taken back, since blocks and events
// name its owners. So only the first few models that have ended keep theirs. A later one takes over
// a record that is idle: that of an earlier version, if one has the same tensors, and otherwise a
// record that is shared by unlike models and holds no names of tensors, layers or plans. Two models
// that are alive together never share a record.
#pragma once

#include <map>

#include "hooks/graph/graph.h"
#include "hooks/graph/model_identity.h"

namespace tfmon {

// The registry of graphs must be locked.
class ModelTable {
 public:
  ModelState& Find(const ModelIdentity& identity, const SubgraphReader& reader);
  ModelState& OfHooks() { return StateOf(g_recorder.catalog.ModelOfHooks()); }

 private:
  ModelState& StateOf(ModelId id);
  ModelState* FindIdleToReuse(uint64_t structure, bool& needs_shared);

  std::map<ModelId, ModelState> models_;
};

}  // namespace tfmon
