// How a program uses its interpreters: their threads, which are idle, and what it pays for resizing
// before every invoke. The thread must be inside tfmon.
#pragma once

#include "hooks/graph/graph.h"

namespace tfmon {

// Call it with no lock held, when an interpreter's main subgraph has been found.
void NoteLoad(const Graph& graph);
// Records the model's runtime and threads, for a graph whose first delegate has just got that node.
// NoteUse does so for a graph that has none.
void NoteFirstDelegate(const Graph& graph, size_t node, bool is_xnnpack);
// Before an outermost invoke, and before the graph's flags are cleared.
void NoteUse(Graph& graph);
void NoteEndOfUse(const Interpreter& interpreter);

}  // namespace tfmon
