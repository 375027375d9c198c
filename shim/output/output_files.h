// The files of one process: named once, created exclusively, private, and never through a symlink.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace tfmon {

// Functions that return int give 0 or an error: see file_io.h.
class OutputFiles {
 public:
  // `setting` is resolved now, before any chdir.
  OutputFiles(const std::string& setting, std::string_view program);

  // Creates the directory, finds a name that no earlier result has, and opens the capture.
  int Claim(int& capture_file);
  // After the capture has gone from its place: frees that name, or takes another if it is in use.
  int ClaimAgain();
  void Forget() { is_claimed_ = false; }
  bool IsClaimed() const { return is_claimed_; }

  // After chroot, the directory's path may name another place, in which nothing must be made.
  bool IsInReach() const;
  // By the modes alone, without groups or access lists.
  bool IsWritableBy(uid_t user) const;

  const std::string& directory() const { return directory_; }
  std::string PathOf(std::string_view extension) const { return stem_ + std::string(extension); }

  // These make the directory again if it is gone. A reader sees the old file or the new one.
  int Replace(std::string_view extension, const std::function<int(int file)>& write);
  int Replace(std::string_view extension, std::string_view text, uint64_t freed_bytes);

 private:
  int MakeDirectory();

  std::string directory_;
  std::string program_;
  std::string stem_;
  struct stat64 root_{};
  struct stat64 folder_{};  // As it was last seen.
  bool is_claimed_ = false;
};

}  // namespace tfmon
