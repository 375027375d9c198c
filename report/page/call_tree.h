// A report's call stacks, merged into the tree that a flame graph draws.
#pragma once

#include <string>
#include <vector>

#include "report/model/report.h"

namespace tfmon::report {

struct CallNode {
  size_t parent = 0;  // Always earlier than the node. Node 0 is the root.
  size_t name = 0;    // In CallTree::names.
  Figures own;        // Of the stacks that end here.
  int64_t grown_bytes = 0;
};

struct CallTree {
  // The root's children are the owners, and theirs the outermost frames.
  std::vector<CallNode> nodes;
  std::vector<std::string> names;  // Not escaped.
  size_t folded_stacks = 0;        // The smallest, merged into one node once the tree is full.
  std::vector<std::string> caveats;
};

CallTree BuildCallTree(const Report& report);

}  // namespace tfmon::report
