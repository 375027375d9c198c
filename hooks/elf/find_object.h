// glibc's _dl_find_object, which takes no lock. It is bound when the library is loaded, so a build
// for an older glibc has it too wherever it runs on 2.35 or later.
#pragma once

#include <link.h>

#include <array>
#include <cstdint>
#include <optional>

#include "buffer/os/pages.h"

namespace tfmon {

// The start of struct dl_find_object.
struct FoundObject {
  uint64_t flags;
  const char* begin;
  const char* end;
  const link_map* map;
  const char* unwind_table;
  bool IsSameAs(const FoundObject& other) const {
    return begin == other.begin && end == other.end && map == other.map &&
           unwind_table == other.unwind_table;
  }
};

[[gnu::weak, gnu::visibility("default")]] int AskLoaderForObject(
    const void* address, FoundObject* found) asm("_dl_find_object");

inline bool CanFindObjects() { return AskLoaderForObject != nullptr; }

// None unless the object at the address is relocated. CanFindObjects must hold.
inline std::optional<FoundObject> FindObject(const void* address) {
  struct {
    FoundObject start;
    std::array<uint64_t, 9> rest;
  } found{};
  return AskLoaderForObject(address, &found.start) == 0 ? std::optional(found.start) : std::nullopt;
}

// Whether code is at the address now. Before glibc 2.35, any mapping passes for code.
inline bool MayBeLoaded(const void* address) {
  return CanFindObjects() ? FindObject(address).has_value() : IsMapped(address);
}

}  // namespace tfmon
