// The names of one process's files in the output folder. They are chosen once, and the files are
// created exclusively, private, and never through a symbolic link.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "buffer/file/file_io.h"

namespace tfmon {

class OutputFiles {
 public:
  // `folder` is absolute, unless the directory at start was gone.
  OutputFiles(std::string folder, std::string_view program);

  // Creates the folder, finds a name that no earlier result has, and creates the capture's file.
  // A process that `is_starting` cannot have changed its root yet.
  int Claim(uint32_t pid, File& capture, bool is_starting = false);
  // Creates the capture's file again after it has gone, under another name if its own is in use.
  int ClaimAgain(uint32_t pid, File& capture);
  void Forget() { stem_.clear(); }
  bool IsClaimed() const { return !stem_.empty(); }

  // After chroot, the folder's path may name another place, in which nothing must be made.
  bool IsInReach() const;
  // By the modes alone, without groups or access lists.
  bool IsWritableBy(uid_t user) const;

  const std::string& folder() const { return folder_; }
  std::string PathOf(std::string_view extension) const { return stem_ + std::string(extension); }
  std::string CaptureName() const { return PathOf(".tfmon").substr(stem_.rfind('/') + 1); }

  // Makes the folder again if it is gone. A reader sees the old file or the new one.
  int Replace(std::string_view extension, const std::function<int(const File&)>& write);

 private:
  int MakeFolder(bool is_starting = false);

  std::string folder_;
  std::string program_;
  std::string stem_;
  Stat root_{};
  Stat folder_status_{};  // As it was last seen.
};

}  // namespace tfmon
