// Walks glibc's heap in a target, with no symbol, and reads each resident page at most about once.
//
// glibc keeps memory in three forms, each of which begins on a page:
//
//   The main heap      chunks end to end, up to the program's break
//   A thread's heap    a header on a multiple of 64 MiB, in an arena's first heap the arena, chunks
//   A mapped chunk     one large block with a mapping of its own
//
// A running process splits and joins chunks under the walk. Each header is therefore checked, and
// the header that led to a new piece of memory is read again after that piece. If either check
// fails, the walk goes back some chunks and tries again. Chunks count only once they are far
// behind.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "hooks/inspect/heap/heap_index.h"
#include "hooks/inspect/target/target.h"

namespace tfmon::inspect {

// Is given resident anonymous memory, except for the inside of large blocks. It may see a page
// twice.
using VisitWords = std::function<void(uint64_t address, std::span<const uint64_t> words)>;

struct WalkOutcome {
  bool has_arena = false;          // The process uses glibc's allocator.
  bool lacks_free_chunks = false;  // A fast bin was not followed to its end, so some count as used.
  bool is_broken = false;          // A part of a heap could not be walked, and is not in the index.
};

// The target must have words of 64 bits.
WalkOutcome WalkHeap(const Target& target, HeapIndex& index, const VisitWords& visit,
                     const ShowProgress& show_progress);

}  // namespace tfmon::inspect
