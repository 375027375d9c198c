// Streams an XSpace, the TensorFlow profiler's protobuf, that holds one plane of host events.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tfmon::report {

// All text must be valid UTF-8, or the reader refuses the whole file.
class XPlaneWriter {
 public:
  using Id = int64_t;

  class Stats {
   public:
    explicit Stats(protozero::pbf_writer& event) : event_(event) {}
    void Number(Id name, int64_t value);
    void Text(Id name, const std::string& value);
    void SharedText(Id name, Id value);  // The value is a StatName.

   private:
    protozero::pbf_writer& event_;
  };

  struct Placement {
    int64_t line = 0;  // A thread's id, or kMemoryLine.
    Id name = 0;       // An EventName.
    int64_t picoseconds = 0;
    int64_t duration_picoseconds = 0;
  };
  static constexpr int64_t kMemoryLine = 0;

  // The plane's length comes before it and is known last, so the stream must be able to seek.
  explicit XPlaneWriter(std::ostream& out);

  Id EventName(const std::string& name, const std::string& display_name = "");
  Id StatName(const std::string& name);
  void AddEvent(const Placement& placement, const std::function<void(Stats)>& add_stats);
  void Finish(const std::string& host, const std::vector<std::string>& warnings);

 private:
  void FlushLines();
  void Write(std::string_view plane_fields);

  std::ostream& out_;
  int64_t length_position_;
  uint64_t plane_bytes_ = 0;
  std::map<int64_t, std::string> lines_;  // Encoded events that wait for their line's header.
  size_t waiting_bytes_ = 0;
  std::unordered_map<std::string, Id> event_names_;
  std::unordered_map<std::string, Id> stat_names_;
  std::string metadata_;  // Encoded, and waiting likewise.
};

}  // namespace tfmon::report
