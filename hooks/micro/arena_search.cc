#include "hooks/micro/arena_search.h"

#include <array>

namespace tfmon::micro {
namespace {

// The fields of a SingleArenaBufferAllocator. Each of its two base classes has a table of methods.
enum AllocatorWord : uint8_t { kStart = 2, kEnd, kHead, kTail, kTemporary, kAllocatorWords };

// The linear planner, which lies between the two allocators, has 1,024 offsets in itself.
constexpr uint64_t kMostWordsBetweenAllocators = 1024 + 128;
// Micro's planner counts bytes in an int.
constexpr uint64_t kLargestArena = uint64_t{1} << 32;

std::optional<Arena> BoundsAt(const ByteSource& memory, uint64_t allocator, uint64_t word) {
  const auto field = [&](AllocatorWord place) {
    return memory.Number(allocator + place * word, word);
  };
  const Arena arena{word, field(kStart), field(kEnd), field(kHead), field(kTail), allocator};
  const bool is_ordered = 0 < arena.start && arena.start <= arena.head &&
                          arena.head <= field(kTemporary) && field(kTemporary) <= arena.tail &&
                          arena.tail < allocator && allocator < arena.end;
  return is_ordered && arena.end - arena.start < kLargestArena ? std::optional(arena)
                                                               : std::nullopt;
}

// The MicroAllocator's first fields point to the allocator's two base classes.
uint64_t FindMicroAllocator(const ByteSource& memory, const Arena& arena) {
  const uint64_t word = arena.pointer_bytes;
  const uint64_t words =
      std::min((arena.allocator - arena.tail) / word, kMostWordsBetweenAllocators);
  for (uint64_t below = 3; below <= words; ++below) {
    const uint64_t object = arena.allocator - below * word;
    if (memory.Number(object + word, word) == arena.allocator &&
        memory.Number(object + 2 * word, word) == arena.allocator + word)
      return object;
  }
  return 0;
}

// Nearly all of a search is this loop, so the size of a word is a constant in it.
template <class Word>
size_t NextPointerJustAhead(uint64_t address, std::string_view bytes, size_t offset) {
  constexpr uint64_t kLeast = (kAllocatorWords - kEnd) * sizeof(Word);
  for (; offset + sizeof(Word) <= bytes.size(); offset += sizeof(Word)) {
    Word value = 0;
    std::memcpy(&value, bytes.data() + offset, sizeof value);
    if (value - (address + offset) - kLeast < kAllocatorReach - kLeast) return offset;
  }
  return bytes.size();
}

}  // namespace

void FindArenas(const ByteSource& memory, uint64_t address, std::string_view bytes,
                size_t pointer_bytes, std::vector<Arena>& arenas) {
  const uint64_t word = pointer_bytes;
  const auto next = word == 4 ? NextPointerJustAhead<uint32_t> : NextPointerJustAhead<uint64_t>;
  const BytesAt copy(bytes, address);
  // The allocator's pointer to the arena's end points just past itself.
  for (size_t offset = next(address, bytes, (0 - address) % word); offset < bytes.size();
       offset = next(address, bytes, offset + word)) {
    const bool is_in_copy =
        offset >= word && offset + (kAllocatorWords - kEnd) * word <= bytes.size();
    std::optional<Arena> arena =
        BoundsAt(is_in_copy ? copy : memory, address + offset - kEnd * word, word);
    if (!arena) continue;
    arena->micro_allocator = FindMicroAllocator(memory, *arena);
    if (arena->micro_allocator != 0) arenas.push_back(*arena);
  }
}

}  // namespace tfmon::micro
