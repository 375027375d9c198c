// A pprof heap profile, from the counters: model, subgraph and op stand below each call stack.
#include <zlib.h>

#include <algorithm>
#include <map>
#include <ostream>
#include <protozero/pbf_writer.hpp>
#include <span>
#include <tuple>
#include <unordered_map>

#include "report/export/event_walk.h"
#include "report/export/exports.h"
#include "report/export/holders.h"
#include "report/export/wording.h"
#include "report/model/frames.h"
#include "report/model/names.h"
#include "report/model/sites.h"
#include "report/strings/escape.h"

namespace tfmon::report {
namespace {

using protozero::pbf_writer;

// Field numbers of profile.proto.
enum ProfileField : uint8_t {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kStringTable = 6,
  kTimeNanos = 9,
  kComment = 13,
  kDefaultSampleType = 14,
};
enum ValueTypeField : uint8_t { kValueType = 1, kValueUnit = 2 };
enum SampleField : uint8_t { kSampleLocations = 1, kSampleValues = 2, kSampleLabel = 3 };
enum LabelField : uint8_t { kLabelKey = 1, kLabelText = 2 };
enum MappingField : uint8_t {
  kMappingId = 1,
  kMappingStart = 2,
  kMappingLimit = 3,
  kMappingFile = 5,
  kMappingBuildId = 6,
  kMappingHasFunctions = 7,
};
enum LocationField : uint8_t {
  kLocationId = 1,
  kLocationMapping = 2,
  kLocationAddress = 3,
  kLocationLine = 4,
};
enum LineField : uint8_t { kLineFunction = 1, kLineNumber = 2 };
enum FunctionField : uint8_t {
  kFunctionId = 1,
  kFunctionName = 2,
  kFunctionSystemName = 3,
  kFunctionFile = 4,
};

std::string Gzip(std::string& bytes) {
  constexpr int kWindowBitsWithGzipHeader = MAX_WBITS + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kWindowBitsWithGzipHeader,
                   MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  // With this much room, one call finishes.
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

class Profile {
 public:
  explicit Profile(const Report& report) : report_(report), labels_(DistinctLabels(report)) {
    Intern("");
    AddSampleType("alloc_objects", "count");
    AddSampleType("alloc_space", "bytes");
    AddSampleType("inuse_objects", "count");
    AddSampleType("inuse_space", "bytes");
    AddSampleType("peak_space", "bytes");
    AddSampleType("growth_space", "bytes");
    // pprof takes the first mapping for the program.
    const auto program =
        std::find_if(report.modules.begin(), report.modules.end(), [](const ModuleInfo& module) {
          return BaseName(module.path).find(".so") == std::string::npos;
        });
    if (program != report.modules.end()) {
      Mapping(*program);
    } else {
      Mapping({.path = report.program});
    }
  }

  void AddSample(const Holder& holder, Symbolizer& symbolizer) {
    const std::vector<uint64_t> stack = StackOf(holder, symbolizer);
    const Figures& figures = holder.figures;
    const std::array values = {figures.allocations,
                               figures.allocated_bytes,
                               figures.allocations - figures.frees,
                               figures.live_bytes,
                               figures.bytes_at_peak,
                               holder.site != nullptr ? GrownBytesOf(report_, *holder.site) : 0};
    pbf_writer sample(profile_, kSample);
    sample.add_packed_uint64(kSampleLocations, stack.begin(), stack.end());
    sample.add_packed_int64(kSampleValues, values.begin(), values.end());
    const auto add_label = [&](const std::string& key, std::string_view text) {
      if (text.empty()) return;
      pbf_writer label(sample, kSampleLabel);
      label.add_int64(kLabelKey, Intern(key));
      label.add_int64(kLabelText, Intern(ForTerminal(text)));
    };
    add_label("allocator", NameOf(holder.allocator));
    if (const Owner& owner = report_.owners[holder.owner]; owner.IsOp()) {
      add_label("op", owner.name);
      add_label("phase", NameOf(owner.phase));
    }
    if (holder.tensor != nullptr) add_label("tensor", holder.tensor->name);
    if (holder.layer != nullptr) {
      add_label("detail", NameOf(holder.detail));
      add_label("output", holder.layer->output);
    }
  }

  std::string Finish(const Caveats& caveats, int64_t nanoseconds) {
    if (!report_.label.empty()) profile_.add_int64(kComment, Intern(ProcessLabel(report_)));
    for (const std::string& caveat : caveats) {
      profile_.add_int64(kComment, Intern(ForTerminal(caveat)));
    }
    // After a clean exit little is in use, so the peak is then the default view.
    const char* shown = report_.HasCleanedUp() ? "peak_space" : "inuse_space";
    profile_.add_int64(kDefaultSampleType, Intern(shown));
    profile_.add_int64(kTimeNanos,
                       static_cast<int64_t>(report_.started_unix_nanoseconds) + nanoseconds);
    return encoded_ + string_table_;
  }

 private:
  using Lines = std::vector<std::pair<uint64_t, int>>;  // A function's id, and a line in it.

  int64_t Intern(const std::string& text) {
    const auto [entry, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) pbf_writer(string_table_).add_string(kStringTable, text);
    return entry->second;
  }

  void AddSampleType(const std::string& type, const std::string& unit) {
    pbf_writer sample_type(profile_, kSampleType);
    sample_type.add_int64(kValueType, Intern(type));
    sample_type.add_int64(kValueUnit, Intern(unit));
  }

  uint64_t Mapping(const ModuleInfo& module) {
    const auto [entry, is_new] =
        mappings_.try_emplace({module.path, module.begin}, mappings_.size() + 1);
    if (!is_new) return entry->second;
    pbf_writer mapping(profile_, kMapping);
    mapping.add_uint64(kMappingId, entry->second);
    mapping.add_uint64(kMappingStart, module.begin);
    mapping.add_uint64(kMappingLimit, module.end);
    mapping.add_int64(kMappingFile, Intern(ForTerminal(module.path)));
    mapping.add_int64(kMappingBuildId, Intern(module.build_id));
    // This keeps pprof from looking for the file to resolve the frames again.
    mapping.add_bool(kMappingHasFunctions, true);
    return entry->second;
  }

  // pprof demangles and shortens a name only if it equals the system's.
  uint64_t Function(const Frame& frame) {
    const int64_t symbol = Intern(ForTerminal(frame.symbol));
    const int64_t name = frame.symbol.empty() ? Intern(ForTerminal(frame.Name())) : symbol;
    const int64_t file = Intern(ForTerminal(frame.file));
    const auto [entry, is_new] =
        functions_.try_emplace({name, symbol, file}, functions_.size() + 1);
    if (!is_new) return entry->second;
    pbf_writer function(profile_, kFunction);
    function.add_uint64(kFunctionId, entry->second);
    function.add_int64(kFunctionName, name);
    function.add_int64(kFunctionSystemName, symbol);
    function.add_int64(kFunctionFile, file);
    return entry->second;
  }

  // The calls that were inlined at one address, and last the function that holds them.
  uint64_t Location(std::span<const Frame> frames) {
    const uint64_t address = frames.back().address;
    Lines lines;
    for (const Frame& frame : frames) lines.emplace_back(Function(frame), frame.line);
    const auto [entry, is_new] = locations_.try_emplace({address, lines}, locations_.size() + 1);
    if (!is_new) return entry->second;
    const ModuleInfo* module = FindModule(report_.modules, address).module;
    const uint64_t mapping = module != nullptr ? Mapping(*module) : 0;
    pbf_writer location(profile_, kLocation);
    location.add_uint64(kLocationId, entry->second);
    location.add_uint64(kLocationMapping, mapping);
    // pprof expects an address inside the call, and not the return address.
    if (address != 0) location.add_uint64(kLocationAddress, address - 1);
    for (const auto& [function, number] : lines) {
      pbf_writer line(location, kLocationLine);
      line.add_uint64(kLineFunction, function);
      line.add_int64(kLineNumber, number);
    }
    return entry->second;
  }

  // An op, a subgraph or a model, which is in no module.
  uint64_t Location(const std::string& label) {
    return Location(std::array{Frame{.function = label}});
  }

  // Leaf first.
  std::vector<uint64_t> StackOf(const Holder& holder, Symbolizer& symbolizer) {
    std::vector<uint64_t> stack;
    if (holder.site != nullptr) {
      const std::vector<Frame> frames = symbolizer.CallersOf(*holder.site);
      for (auto first = frames.begin(), last = first; last != frames.end(); ++last) {
        if (last->is_inlined) continue;
        stack.push_back(Location(std::span(first, last + 1)));
        first = last + 1;
      }
    }
    if (const LayerInfo* layer = holder.layer) {
      stack.push_back(Location(DistinctLabel(report_, {.kind = OwnerKind::kOp,
                                                       .name = layer->name,
                                                       .model = layer->model,
                                                       .subgraph = layer->subgraph,
                                                       .node = layer->node})));
    }
    const Owner& owner = report_.owners[holder.owner];
    stack.push_back(Location(labels_[holder.owner]));
    if (owner.IsOp()) {
      stack.push_back(Location(DistinctLabel(
          report_,
          {.kind = OwnerKind::kSubgraph, .model = owner.model, .subgraph = owner.subgraph})));
    }
    if (owner.model >= 0) stack.push_back(Location(ModelLabel(report_, owner.model)));
    return stack;
  }

  const Report& report_;
  const std::vector<std::string> labels_;
  std::string encoded_;
  pbf_writer profile_{encoded_};
  // The string table has its own buffer, because strings are added in the middle of other messages.
  std::string string_table_;
  std::unordered_map<std::string, int64_t> strings_;
  // These three hold ids.
  std::map<std::pair<std::string, uint64_t>, uint64_t> mappings_;
  std::map<std::tuple<int64_t, int64_t, int64_t>, uint64_t> functions_;
  std::map<std::pair<uint64_t, Lines>, uint64_t> locations_;
};

}  // namespace

Caveats ExportPprof(const OpenCapture& capture, std::ostream& out,
                    const ExportOptions& /*options*/) {
  const Report& report = capture.report;
  Symbolizer symbolizer(report);
  Profile profile(report);
  std::vector<Holder> holders = HoldersOf(report, true);
  SplitOffLayers(report, holders);
  for (const Holder& holder : holders) profile.AddSample(holder, symbolizer);

  Caveats caveats = FigureCaveats(report);
  const bool is_sampled = !report.stack_min_bytes && !report.sampled_stacks.empty();
  Append(caveats, is_sampled ? SampleCaveats(symbolizer) : StackCaveats(report, symbolizer));
  std::string encoded = profile.Finish(caveats, WindowOf(capture).end);
  out << Gzip(encoded);
  return caveats;
}

}  // namespace tfmon::report
