// Damages one of the sample captures, then reads and renders it in every way.
//
// A capture is too large and too sparse to mutate as it is, so an input is a list of patches:
//
//   | Options | Patch | Patch | ...
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "buffer/format/tables.h"
#include "report/capture_file.h"
#include "report/read/legacy/old_formats.h"
#include "report/render/views.h"
#include "tests/fuzz/require.h"

namespace tfmon::report {
namespace {

struct Options {
  uint8_t sample;
  uint8_t is_running;
  uint8_t view;
  uint8_t grouping;
  uint8_t sort;
  uint8_t width;
};

struct Patch {
  enum How : uint8_t { kSetByte, kSetWord, kSetDoubleWord, kAdd, kTruncate, kHowCount };

  uint8_t region;  // A table, or else the header.
  uint8_t how;
  uint16_t item;
  uint16_t offset;  // In the item.
  uint16_t unused;
  uint64_t value;
};

// A block of the exact size, so that ASan sees a read past the end.
class AlignedCopy {
 public:
  explicit AlignedCopy(const std::string& content) : size_(content.size()) {
    void* block = nullptr;
    Require(posix_memalign(&block, 64, size_) == 0);
    block_.reset(block);
    std::memcpy(block, content.data(), size_);
  }
  std::span<const std::byte> bytes() const {
    return {static_cast<std::byte*>(block_.get()), size_};
  }

 private:
  std::unique_ptr<void, decltype(&free)> block_{nullptr, free};
  size_t size_;
};

struct Sample {
  std::string content;
  AlignedCopy copy{content};
  Tables tables = FindStoredTables(copy.bytes()).tables;
};

// Every format, finished and killed.
const Sample& SampleOf(const Options& options) {
  static const std::vector<Sample> samples = [] {
    std::vector<Sample> all;
    for (const char* path : {SAMPLE_CAPTURES}) {
      std::ifstream file(path, std::ios::binary);
      Require(file.good());
      all.push_back({std::string(std::istreambuf_iterator<char>(file), {})});
    }
    return all;
  }();
  return samples[options.sample % samples.size()];
}

// Always within what the sample uses.
size_t PlaceOf(const Patch& patch, const Sample& sample) {
  constexpr size_t kHeaderAndDirectory = 6000;
  const size_t region = patch.region % (kTableCount + 4);
  const uint64_t count = region < kTableCount ? sample.tables.Available(kAllTables[region]) : 0;
  if (count == 0) return patch.offset % kHeaderAndDirectory;
  const Chunks& table = sample.tables.chunks[region];
  return table.PlaceOf(patch.item % count) - sample.copy.bytes().data() +
         patch.offset % table.stride;
}

void Apply(const Patch& patch, const Sample& sample, std::string& capture) {
  const auto how = static_cast<Patch::How>(patch.how % Patch::kHowCount);
  const size_t width = how == Patch::kSetByte ? 1 : how == Patch::kSetWord ? 4 : 8;
  const size_t place = PlaceOf(patch, sample) / width * width;
  if (place + width > capture.size()) return;
  if (how == Patch::kTruncate) return capture.resize(place);
  uint64_t value = 0;
  if (how == Patch::kAdd) std::memcpy(&value, &capture[place], width);
  value += patch.value;
  std::memcpy(&capture[place], &value, width);
}

void CheckIndices(const Report& report) {
  const size_t owners = report.owners.size();
  Require(owners >= 2 && report.owner_at_peak < owners);
  for (const Owner& owner : report.owners) {
    Require(owner.model >= -1 && owner.model < static_cast<int>(report.models.size()));
    Require(owner.kind <= OwnerKind::kDelegate && owner.phase <= Phase::kFree);
  }
  for (const auto& tensor : report.tensors) {
    Require(tensor.owner < owners && tensor.shape.rank <= Shape::kMaxRank);
  }
  for (const auto& arena : report.arenas) Require(arena.owner < owners);
  for (const auto& thread : report.in_flight) Require(thread.owner < owners);
  for (const auto& site : report.call_sites) Require(site.owner < owners);
  for (const auto& finding : report.findings) Require(finding.owner.value_or(0) < owners);
  Require(!report.refused || report.refused->owner < owners);
}

void Walk(const OpenCapture& capture, size_t capture_bytes) {
  Require(capture.timeline->Size() <= capture_bytes / sizeof(Event));
  capture.timeline->StartingLiveBytes();
  for (uint64_t index = 0; index <= capture.timeline->Size(); ++index) {
    const auto event = capture.timeline->At(index);
    if (!event) continue;
    Require(event->owner < capture.report.owners.size() && event->nanoseconds >= 0);
    Require(event->type <= EventType::kLevel && event->allocator <= Allocator::kDynamic);
    Require(event->shape.rank <= Shape::kMaxRank && event->duration_nanoseconds.value_or(0) >= 0);
    Require(std::string(event->tag).append(event->tensor_name).size() <= 2 * capture_bytes);
  }
}

void RequirePrintable(const std::string& text) {
  Require(std::none_of(text.begin(), text.end(),
                       [](uint8_t c) { return c < ' ' && c != '\n' && c != '\r'; }));
}

void Render(const Report& report, const Options& options) {
  ViewOptions view;
  const TableList tables = AllTables();
  if (const size_t table = options.view % (tables.size() + 1); table != 0) {
    view.tables.emplace_back(tables[table - 1]->name);
  }
  view.query.grouping = static_cast<Grouping>(options.grouping % kGroupingNames.size());
  view.query.sort = kSortKeys[options.sort % kSortKeys.size()];
  view.style.width = 40 + options.width;
  RequirePrintable(RenderOneLine(report));
  RequirePrintable(RenderLog(report, view));
  RequirePrintable(RenderJson(report, view));
  RenderCsv(report, view);
}

void Fuzz(std::span<const uint8_t> input) {
  Options options{};
  // Even the empty input reaches the reader, or libFuzzer finds nothing to start from.
  std::copy_n(input.begin(), std::min(input.size(), sizeof options),
              reinterpret_cast<uint8_t*>(&options));
  const Sample& sample = SampleOf(options);
  std::string damaged = sample.content;
  for (size_t at = sizeof options; at + sizeof(Patch) <= input.size(); at += sizeof(Patch)) {
    Patch patch{};
    std::memcpy(&patch, &input[at], sizeof patch);
    Apply(patch, sample, damaged);
  }
  const AlignedCopy copy(damaged);
  try {
    const OpenCapture capture = OpenCaptureBytes(copy.bytes(), options.is_running % 2 != 0);
    Require(damaged != sample.content || !capture.report.is_partial);
    CheckIndices(capture.report);
    Walk(capture, damaged.size());
    Render(capture.report, options);
  } catch (const CaptureError& error) {
    Require(damaged != sample.content && std::strchr(error.what(), '\n') == nullptr);
  }
}

}  // namespace
}  // namespace tfmon::report

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tfmon::report::Fuzz({data, size});
  return 0;
}
