// Constants are read from the file, because touching them in memory would add their pages to the
// host's RSS.
#include "hooks/attach/runtime_marker.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <string>
#include <utility>

#include "hooks/process/monitor.h"

namespace tfmon {
namespace {

// Part of a message that every release's Subgraph has.
constexpr std::string_view kMarker = "forbidden if not calling in delegate";
// Less code than any TFLite core.
constexpr size_t kSmallestRuntimeBytes = 100 << 10;
// A program may hold models among its constants.
constexpr size_t kMostSearchedBytes = 32 << 20;

// Code has a segment of its own, except where the first one holds everything.
bool IsCodeAlone(const LoadedObject& object, const LoadedObject::Segment& segment) {
  return (segment.p_flags & PF_X) != 0 && object.RangeOf(segment).begin != object.extent().begin;
}

// Reads an object's read-only data from its file, or from memory if that is not the same file.
class DataReader {
 public:
  explicit DataReader(const LoadedObject& object) : object_(object) {}
  ~DataReader() {
    if (file_ >= 0) close(file_);
  }
  DataReader(const DataReader&) = delete;
  DataReader& operator=(const DataReader&) = delete;

  // From the address on: kWindowBytes at least, unless its segment ends first.
  std::string_view From(uintptr_t address) {
    const LoadedObject::Segment& segment = *object_.LoadSegmentAt(address);
    const AddressRange range = object_.RangeOf(segment);
    if (!std::exchange(has_tried_file_, true)) OpenFile();
    if (file_ < 0) return {reinterpret_cast<const char*>(address), range.end - address};
    if (!window_.Contains(address) || window_.end - address < kMarker.size()) {
      buffer_.resize(kWindowBytes);
      const ssize_t length =
          pread64(file_, buffer_.data(), std::min(kWindowBytes, range.end - address),
                  static_cast<off64_t>(segment.p_offset + (address - range.begin)));
      window_ = {address, address + std::max<ssize_t>(length, 0)};
    }
    return {buffer_.data() + (address - window_.begin), window_.end - address};
  }

 private:
  static constexpr uintptr_t kWindowBytes = 16 << 10;

  void OpenFile() {
    const std::string path(object_.IsProgram() ? "/proc/self/exe" : object_.name());
    file_ = open64(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    std::array<char, 1024> head{};
    if (file_ >= 0 && (pread64(file_, head.data(), head.size(), 0) != std::ssize(head) ||
                       std::memcmp(head.data(), reinterpret_cast<void*>(object_.extent().begin),
                                   head.size()) != 0)) {
      close(std::exchange(file_, -1));
    }
  }

  const LoadedObject& object_;
  const NoCancellation no_cancellation_;
  int file_ = -1;
  bool has_tried_file_ = false;
  std::string buffer_;
  AddressRange window_;
};

}  // namespace

bool IsNamedLikeRuntime(const LoadedObject& object) {
  const std::string_view file = object.FileName();
  return object.FindSymbol("TfLiteInterpreterCreate") != nullptr ||
         object.FindSymbol("TfLiteIntArrayCreate") != nullptr ||
         object.FindSymbol("LiteRtCreateCompiledModel") != nullptr ||
         file.starts_with("libtensorflowlite.so") || file.starts_with("libtensorflow-lite.so");
}

bool MayHoldRuntime(const LoadedObject& object) {
  const uintptr_t start = object.extent().begin;
  return object.extent().size() >= kSmallestRuntimeBytes && !g_monitor.own_code.Contains(start) &&
         !g_monitor.libc_code.Contains(start) && !g_monitor.loader_code.Contains(start);
}

bool HasRuntimesText(const LoadedObject& object) { return HasText(object, kMarker); }

bool HasText(const LoadedObject& object, std::string_view marker) {
  if (object.extent().size() < kSmallestRuntimeBytes) return false;
  DataReader reader(object);
  size_t searched = 0;
  // The first segment begins with symbols and relocations, so the later ones go first.
  const auto segments = object.segments();
  for (auto segment = segments.rbegin(); segment != segments.rend(); ++segment) {
    if (segment->p_type != PT_LOAD || (segment->p_flags & (PF_R | PF_W)) != PF_R ||
        IsCodeAlone(object, *segment)) {
      continue;
    }
    const AddressRange range = object.RangeOf(*segment);
    for (uintptr_t at = range.begin; at + marker.size() <= range.end;) {
      if (searched >= kMostSearchedBytes) return false;
      const std::string_view text = reader.From(at).substr(0, kMostSearchedBytes);
      if (text.size() < marker.size()) break;
      if (memmem(text.data(), text.size(), marker.data(), marker.size()) != nullptr) return true;
      at += text.size() - marker.size() + 1;
      searched += text.size();
    }
  }
  return false;
}

}  // namespace tfmon
