// Encodes XProf's XPlane messages.
#include "report/export/xplane_writer.h"

#include <ostream>

#include "report/export/exports.h"

namespace tfmon::report {
namespace {

using protozero::pbf_writer;

// Field numbers of xplane.proto.
enum SpaceField : uint8_t { kSpacePlanes = 1, kSpaceWarnings = 3, kSpaceHostnames = 4 };
enum PlaneField : uint8_t {
  kPlaneName = 2,
  kPlaneLines = 3,
  kPlaneEventMetadata = 4,
  kPlaneStatMetadata = 5,
};
enum MapField : uint8_t { kMapKey = 1, kMapValue = 2 };
enum MetadataField : uint8_t { kMetadataId = 1, kMetadataName = 2, kMetadataDisplayName = 4 };
enum XLineField : uint8_t { kLineId = 1, kLineName = 2, kLineEvents = 4 };
enum EventField : uint8_t { kEventName = 1, kEventOffset = 2, kEventDuration = 3, kEventStats = 4 };
enum StatField : uint8_t { kStatName = 1, kStatInt64 = 4, kStatString = 5, kStatReference = 7 };

// Past this many bytes, each thread's events so far go out as one more line with the same id.
constexpr size_t kMaxWaitingBytes = 8 << 20;
// Protobuf readers stop at 2 GiB.
constexpr uint64_t kMaxPlaneBytes = 2'100'000'000;

// A varint padded to five bytes, so that the real length fits where the placeholder was.
void WritePlaneHeader(std::ostream& out, uint64_t length) {
  constexpr int kLengthDelimited = 2;
  out.put((kSpacePlanes << 3) | kLengthDelimited);
  for (int group = 0; group < 5; ++group, length >>= 7) {
    out.put(static_cast<char>((length & 0x7F) | (group < 4 ? 0x80 : 0)));
  }
}

void AddMetadata(std::string& plane_fields, PlaneField map, int64_t id, const std::string& name,
                 const std::string& display_name) {
  pbf_writer plane(plane_fields);
  pbf_writer entry(plane, map);
  entry.add_int64(kMapKey, id);
  pbf_writer metadata(entry, kMapValue);
  metadata.add_int64(kMetadataId, id);
  metadata.add_string(kMetadataName, name);
  if (!display_name.empty()) metadata.add_string(kMetadataDisplayName, display_name);
}

}  // namespace

void XPlaneWriter::Stats::Number(Id name, int64_t value) {
  pbf_writer stat(event_, kEventStats);
  stat.add_int64(kStatName, name);
  stat.add_int64(kStatInt64, value);
}

void XPlaneWriter::Stats::Text(Id name, const std::string& value) {
  pbf_writer stat(event_, kEventStats);
  stat.add_int64(kStatName, name);
  stat.add_string(kStatString, value);
}

void XPlaneWriter::Stats::SharedText(Id name, Id value) {
  pbf_writer stat(event_, kEventStats);
  stat.add_int64(kStatName, name);
  stat.add_int64(kStatReference, value);
}

XPlaneWriter::XPlaneWriter(std::ostream& out) : out_(out), length_position_(out.tellp()) {
  if (out && length_position_ < 0) throw ExportError("the xprof format needs a file, not a pipe");
  WritePlaneHeader(out_, 0);
  pbf_writer(metadata_).add_string(kPlaneName, "/host:CPU");
}

XPlaneWriter::Id XPlaneWriter::EventName(const std::string& name, const std::string& display_name) {
  const auto [entry, is_new] = event_names_.try_emplace(name, event_names_.size() + 1);
  if (is_new) AddMetadata(metadata_, kPlaneEventMetadata, entry->second, name, display_name);
  return entry->second;
}

XPlaneWriter::Id XPlaneWriter::StatName(const std::string& name) {
  const auto [entry, is_new] = stat_names_.try_emplace(name, stat_names_.size() + 1);
  if (is_new) AddMetadata(metadata_, kPlaneStatMetadata, entry->second, name, "");
  return entry->second;
}

void XPlaneWriter::AddEvent(const Placement& placement,
                            const std::function<void(Stats)>& add_stats) {
  std::string& events = lines_[placement.line];
  const size_t size_before = events.size();
  {
    pbf_writer line(events);
    pbf_writer event(line, kLineEvents);
    event.add_int64(kEventName, placement.name);
    event.add_int64(kEventOffset, placement.picoseconds);
    if (placement.duration_picoseconds > 0) {
      event.add_int64(kEventDuration, placement.duration_picoseconds);
    }
    add_stats(Stats(event));
  }
  waiting_bytes_ += events.size() - size_before;
  if (waiting_bytes_ > kMaxWaitingBytes) FlushLines();
}

void XPlaneWriter::FlushLines() {
  Write(metadata_);
  metadata_.clear();
  for (auto& [id, fields] : lines_) {
    pbf_writer line(fields);
    line.add_int64(kLineId, id);
    line.add_string(kLineName, id == kMemoryLine ? "Memory" : "Thread " + std::to_string(id));
    std::string encoded;
    pbf_writer(encoded).add_message(kPlaneLines, fields);
    Write(encoded);
  }
  lines_.clear();
  waiting_bytes_ = 0;
}

void XPlaneWriter::Write(std::string_view plane_fields) {
  plane_bytes_ += plane_fields.size();
  if (plane_bytes_ > kMaxPlaneBytes) {
    throw ExportError(
        "XProf reads at most 2 GiB, about 30 million events; lower TFMON_BUFFER_EVENTS");
  }
  out_ << plane_fields;
}

void XPlaneWriter::Finish(const std::string& host, const std::vector<std::string>& warnings) {
  FlushLines();
  std::string fields;
  pbf_writer space(fields);
  for (const std::string& warning : warnings) space.add_string(kSpaceWarnings, warning);
  space.add_string(kSpaceHostnames, host);
  out_ << fields;

  const auto end = out_.tellp();
  out_.seekp(length_position_);
  WritePlaneHeader(out_, plane_bytes_);
  out_.seekp(end);
}

}  // namespace tfmon::report
