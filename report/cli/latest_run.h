// Lists a folder's captures, and tells those of its latest `tfmon run` from those that were there
// before. So an older run is not taken for that one, even if that one has left nothing.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tfmon::cli {

// The *.tfmon files, sorted by name: at least one. Throws Error.
std::vector<std::string> CapturesIn(const std::string& directory);

// A run that is about to write to a folder.
class NewRun {
 public:
  // Notes in the folder that the captures now in it are earlier ones, if there are any.
  explicit NewRun(std::string folder);

  // It is higher than that of any run in the folder.
  int64_t id() const { return id_; }
  // Its captures, and those of any other program that has started meanwhile.
  std::vector<std::string> Captures() const;

 private:
  std::string folder_;
  int64_t last_earlier_id_ = 0;
  int64_t id_ = 0;
};

// CapturesIn, less those that were there before its latest `tfmon run`. Throws Error.
std::vector<std::string> LatestCapturesIn(const std::string& folder);

}  // namespace tfmon::cli
