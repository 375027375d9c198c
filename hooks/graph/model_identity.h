// Works out whether two interpreters run the same bytes.
//
// A model that is mapped read-only from a file is known by the file's device, inode, size and
// times, and is not read. One in memory is hashed, provided that this makes no page resident.
#pragma once

#include <optional>

#include "buffer/os/process_maps.h"
#include "buffer/record/mapping_table.h"
#include "hooks/tflite/subgraph_reader.h"

namespace tfmon {

// Hashing this much takes about 10 ms. A larger model is not known to equal any other.
inline constexpr size_t kMostHashedBytes = 64 << 20;

uint64_t HashOfBytes(const void* data, size_t bytes, uint64_t seed = 0);

struct ModelIdentity {
  // Pairs a model with itself in another run. Two trainings can have the same fingerprint.
  uint64_t fingerprint = 0;
  uint64_t structure = 0;           // Of the tensors' names, types and sizes.
  std::optional<uint64_t> content;  // Equal only for the same bytes. None if that is not known.
  const void* inside = nullptr;     // An address in the model, or null.
  std::optional<Mapping> mapping;   // Of its file, if it came through mmap.
  AddressRange bytes;               // Or at least its constants. Empty if it has a mapping.
  bool are_bytes_whole = false;
  const Region* region =
      nullptr;  // A snapshot gives that of `inside`, which is not this process's.
};

// Reads an interpreter's first subgraph, whose tensors are complete before its first node.
ModelIdentity IdentifyModel(const SubgraphReader& reader);

// Reads the file whole, through the program's descriptor: closing another would drop the program's
// locks on it. Gives none if that is no longer this version of the file, or if it is too large.
std::optional<uint64_t> HashOfFile(const MappedFile& file);

}  // namespace tfmon
