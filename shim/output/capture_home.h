// Keeps the capture in a file under the process's name, whatever becomes of the folder and of the
// process's rights. The caller holds the results' lock.
#pragma once

#include <optional>

#include "buffer/file/storage.h"
#include "shim/output/output_files.h"

namespace tfmon {

// Functions that return int give 0 or an error: see file_io.h.
class CaptureHome {
 public:
  explicit CaptureHome(OutputFiles& files) : files_(files) {}

  // Claims the files and maps the capture. If only the latter fails, they stay claimed.
  int Open();
  // Ahead of a change of user or root, in a process that may never need a file. True if it is new.
  bool MakeSpare();
  void ForgetInChild();

  // Brings the capture back if it was moved or deleted.
  void Restore();
  // Writes a sealed copy: at the end in place of the mapped file, and before only if there is none.
  int Seal(bool has_ended);
  // Puts a mapped file back in place of the sealed copy, so that later counts reach it.
  void Unseal();

  // Where a reader finds the capture. Empty if it is nowhere.
  std::string Path();

 private:
  int MapAnew();

  OutputFiles& files_;
  std::optional<FileOnDisk> spare_;
  bool has_sealed_copy_ = false;
};

}  // namespace tfmon
