// Reads a process, or those of a folder that a dashboard should show, again and again. A reading
// leaves out the blocks whose allocator is undecided, so that the next takes no count back.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "report/capture_file.h"
#include "report/model/report.h"

namespace tfmon::report {

struct Scrape {
  std::vector<Report> processes;
  std::set<std::string> problems;  // What could not be read, and why. Not escaped.
};

class WatchedProcess {
 public:
  explicit WatchedProcess(const std::string& path);
  Scrape Read();

 private:
  std::string path_;
  FollowedCapture capture_;
};

class WatchedFolder {
 public:
  explicit WatchedFolder(std::filesystem::path path) : path_(std::move(path)) {}

  // Reads the processes that are running. A program and label with none gives only the last to end,
  // so that a restart loop adds no series. If any process saw TFLite, those that did not are left
  // out.
  Scrape Read();

 private:
  const std::filesystem::path path_;
  // Captures that have ended and been left out. A name can be used again, hence the time.
  std::set<std::pair<std::filesystem::path, std::filesystem::file_time_type>> retired_;
};

}  // namespace tfmon::report
