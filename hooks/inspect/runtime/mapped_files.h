// The programs, libraries and other files that a target has mapped.
#pragma once

#include <vector>

#include "hooks/elf/loaded_object.h"
#include "hooks/inspect/heap/breakdown.h"
#include "hooks/inspect/runtime/mirror.h"

namespace tfmon::inspect {

class MappedFiles {
 public:
  // Also tells the library's readers of the files that are no objects, since models lie in those.
  MappedFiles(const Target& target, Mirror& mirror);

  LoadedObjects objects() const { return objects_; }
  // Gives the objects' zeroed data, which has no file, to the part of code.
  void ClaimData(Claims& claims) const;
  // Records what advice must know of a model: its runtime's interface, and the state of its file.
  void RecordSurroundings(ModelId model, const void* runtime_code);

 private:
  void AddObject(const TargetRegion& first);

  const Target& target_;
  Mirror& mirror_;
  std::vector<LoadedObject> objects_;
};

}  // namespace tfmon::inspect
