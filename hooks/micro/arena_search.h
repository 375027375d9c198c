// Finds TFLite Micro's arenas in memory, without symbols.
//
// Micro builds its allocators inside the arena that they manage, at the very end:
//
//   start         head             tail                                                       end
//   | the head    | unused         | ... the tail ... | MicroAllocator | planner | allocator  |
//
// The allocator holds start, end, head and tail, and the MicroAllocator begins with two pointers to
// it. Nothing else in a program has that pattern.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "hooks/tflite/flat_object.h"

namespace tfmon::micro {

// The allocator lies within this many bytes of the arena's end.
inline constexpr uint64_t kAllocatorReach = 256;

struct Arena {
  uint64_t pointer_bytes = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t head = 0;
  uint64_t tail = 0;
  uint64_t allocator = 0;
  uint64_t micro_allocator = 0;

  bool operator==(const Arena&) const = default;
};

// Adds the arenas whose allocators lie in `bytes`, a copy of `memory` from `address` on. A large
// range may be searched in pieces, which need not overlap. Pointers have 4 or 8 bytes.
void FindArenas(const ByteSource& memory, uint64_t address, std::string_view bytes,
                size_t pointer_bytes, std::vector<Arena>& arenas);

}  // namespace tfmon::micro
