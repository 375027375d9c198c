// Finds a target's live interpreters, and has hooks/model describe them in the capture.
#pragma once

#include <cstdint>
#include <set>
#include <span>

#include "hooks/inspect/heap/breakdown.h"
#include "hooks/inspect/heap/heap_index.h"

namespace tfmon::inspect {

// Gathers the objects that point back at themselves as a tflite::Subgraph does.
class SubgraphCandidates {
 public:
  explicit SubgraphCandidates(const Target& target) : target_(target) {}
  void Search(uint64_t address, std::span<const uint64_t> words);
  std::set<uint64_t>& addresses() { return addresses_; }

 private:
  const Target& target_;
  std::set<uint64_t> addresses_;
};

struct InterpretersOutcome {
  bool has_changed = false;        // An interpreter changed since the walk, or while it was read.
  bool has_read_delegate = false;  // The blocks of some delegate's node were found.
  bool has_unread_delegate = false;
  bool has_other_allocator = false;  // A Subgraph is not one of glibc's blocks.
};

// It opens a Mirror, so it belongs in a child. `subject` is set to the address of the Subgraph that
// is being read, and to 0 in between, which tells the parent what has ended the child.
InterpretersOutcome ReadInterpreters(const Target& target, const HeapIndex& heap,
                                     const std::set<uint64_t>& candidates, Claims& claims,
                                     volatile uint64_t& subject);

}  // namespace tfmon::inspect
