// Finds TFLite Micro's arenas anywhere in a target's resident memory, and records them in its
// capture. All but RecordMicroArenas throw TargetError.
#pragma once

#include <string>

#include "hooks/inspect/heap/heap_index.h"
#include "hooks/inspect/target/target.h"

namespace tfmon::inspect {

struct ModelFile {
  std::string name;
  std::string bytes;
};

// The result is empty if the path is.
ModelFile ReadModelFile(const std::string& path);

// For a process or a core, once its interpreters are in the capture. If it has any, it is searched
// only if a model is named or Micro's wheel is loaded. The model serves only the arenas that it
// fits.
void RecordMicroArenas(const Target& target, const HeapIndex& heap, const ModelFile& model);

struct DumpRequest {
  std::string path;
  uint64_t address = 0;  // Of the dump's first byte.
  std::string model_path;
  std::string output;  // Empty for a new name in the current folder.
};

// Writes the capture of a dump, whose pointers may have 4 or 8 bytes, and returns its path.
std::string ExplainDump(const DumpRequest& request);

}  // namespace tfmon::inspect
