#include "report/model/sites.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "buffer/format/python_frame.h"
#include "report/model/names.h"

namespace tfmon::report {
namespace {

// The starts of the names of files that allocate only for their callers.
constexpr auto kRuntimeFiles = std::to_array<std::string_view>(
    {"libc.so",           "libc-2.", "ld-linux",    "libpthread", "libstdc++",   "libc++",
     "libgcc_s",          "libffi",  "libglib-2.0", "libgobject", "libjemalloc", "libtcmalloc",
     "libmimalloc",       "libstd-", "libpython",   "python",     "_ctypes",     "_cffi_backend",
     "_multiarray_umath", "libnode", "libv8",       "libjvm",     "libjava",     "libruby",
     "libperl",           "liblua"});

// The starts of the qualified names of such functions, which any file can hold.
constexpr auto kRuntimeFunctions = std::to_array<std::string_view>({"operator new",
                                                                    "std::",
                                                                    "__gnu_cxx::",
                                                                    "absl::",
                                                                    "boost::container::",
                                                                    "Eigen::",
                                                                    "google::protobuf::",
                                                                    "cv::fastMalloc",
                                                                    "cv::Mat::",
                                                                    "cv::StdMatAllocator",
                                                                    "v8::",
                                                                    "v8impl::",
                                                                    "node::",
                                                                    "napi_",
                                                                    "alloc::",
                                                                    "core::",
                                                                    "hashbrown::",
                                                                    "__rust",
                                                                    "__rdl_",
                                                                    "_cgo_",
                                                                    "runtime.",
                                                                    "xmalloc",
                                                                    "xcalloc",
                                                                    "xrealloc",
                                                                    "xstrdup",
                                                                    "Perl_",
                                                                    "PyMem_",
                                                                    "PyObject_",
                                                                    "_Py"});

template <size_t kCount>
bool StartsWithAny(std::string_view text, const std::array<std::string_view, kCount>& starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return text.starts_with(start); });
}

std::string_view PathAt(const Facts& facts, uint64_t entry) {
  const ModuleInfo* module =
      PythonFrame::IsOne(entry) ? nullptr : FindModule(facts.modules, entry).module;
  return module != nullptr ? std::string_view(module->path) : "";
}

std::string_view FileNameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool IsJavaScripts(std::string_view path) {
  const std::string_view name = FileNameOf(path);
  return name == "node" || name == "nodejs" || name.starts_with("libnode") ||
         name.starts_with("libv8");
}

bool IsRuntimeFile(std::string_view path) {
  return StartsWithAny(FileNameOf(path), kRuntimeFiles) || IsJavaScripts(path) ||
         path.find("/lib-dynload/") != path.npos || path.find("/numpy/") != path.npos;
}

bool IsSharedLibrary(std::string_view path) {
  return FileNameOf(path).find(".so") != path.npos || path.ends_with(".node");
}

// Rust's names stay mangled, in one of two schemes. The newer gives the first crate after its hash.
bool IsOfRustsLibrary(std::string_view function) {
  constexpr auto kCrates =
      std::to_array<std::string_view>({"5alloc", "4core", "3std", "9hashbrown", "7___rustc"});
  if (function.starts_with("_$LT$"))
    return function.find("alloc..") != function.npos || function.starts_with("_$LT$core..") ||
           function.starts_with("_$LT$std..");
  const size_t hash_end = function.find('_', function.find("Cs"));
  return function.starts_with("_R") && hash_end != function.npos &&
         StartsWithAny(function.substr(hash_end + 1), kCrates);
}

// A template's name follows its return type, and a Rust method's follows "<".
bool IsRuntimeFunction(std::string_view function) {
  if (function.starts_with("operator new") || IsOfRustsLibrary(function)) return true;
  size_t start = 0;
  int depth = 0;
  for (size_t at = 0; at < function.size() && (depth != 0 || function[at] != '('); ++at) {
    depth += function[at] == '<' ? 1 : function[at] == '>' ? -1 : 0;
    if (depth == 0 && function[at] == ' ') start = at + 1;
  }
  const std::string_view name = function.substr(start);
  return StartsWithAny(name.substr(name.starts_with('<') ? 1 : 0), kRuntimeFunctions) ||
         (name.starts_with('<') && name.find(" as alloc::") != name.npos);
}

struct PlacedFrame {
  NamedFrame frame;
  uint64_t entry;
  bool is_runtimes;
};

// A runtime's leading frames are not even resolved, which spares reading its symbols.
std::vector<PlacedFrame> PlaceFrames(const Facts& facts, std::span<const uint64_t> stack,
                                     const FrameResolver& resolve) {
  std::vector<PlacedFrame> frames;
  for (const uint64_t entry : stack) {
    const bool is_in_runtime = IsRuntimeFile(PathAt(facts, entry));
    if (is_in_runtime && frames.empty()) continue;
    for (NamedFrame& frame : NameEntry(facts, entry, resolve)) {
      const bool is_runtimes =
          is_in_runtime || (!PythonFrame::IsOne(entry) && IsRuntimeFunction(frame.function));
      if (!is_runtimes || !frames.empty()) frames.push_back({std::move(frame), entry, is_runtimes});
    }
  }
  if (!frames.empty()) return frames;
  for (const uint64_t entry : stack) {
    for (NamedFrame& frame : NameEntry(facts, entry, resolve))
      frames.push_back({std::move(frame), entry, true});
  }
  return frames;
}

// The user's native frame is the first whose source is at hand, or else the first of the program's.
size_t FindUsersNativeFrame(const Facts& facts, const std::vector<PlacedFrame>& frames) {
  auto users = std::ranges::find_if(
      frames, [](const PlacedFrame& one) { return !one.is_runtimes && !one.frame.source.empty(); });
  if (users == frames.end()) {
    users = std::ranges::find_if(frames, [&](const PlacedFrame& one) {
      return !one.is_runtimes && one.frame.function != "_start" &&
             !IsSharedLibrary(PathAt(facts, one.entry));
    });
  }
  return users != frames.end() ? users - frames.begin() : 0;
}

bool IsWorthListing(const Facts& facts, const Site& site) {
  constexpr int64_t kLeastMappedBytes = 16'000'000;
  if (site.grown_bytes > 0) return true;
  const int64_t bytes = std::max(site.figures.bytes_at_peak, site.figures.live_bytes);
  if (!site.IsMapped()) return bytes > 0;
  if (site.kind == AccountKind::kFileMapping || bytes < kLeastMappedBytes) return false;
  if (site.IsPythonsPools()) return bytes > facts.total.peak_bytes / 2;
  if (site.untouched_share) return *site.untouched_share < 0.5;
  // It must be what the RSS has beyond the heap.
  const int64_t rest = facts.highest.rss_bytes.value_or(0) - facts.total.peak_bytes;
  return bytes <= rest && bytes > facts.highest.rss_bytes.value_or(0) / 4 * 3;
}

}  // namespace

std::string SiteName::Text() const {
  if (frames.empty()) return "an unknown line";
  return frames[users].text +
         (library.empty() ? "" : (users == 0 ? ", in " : ", through ") + library);
}

std::vector<std::string> SiteName::FrameTexts() const {
  std::vector<std::string> texts;
  texts.reserve(frames.size());
  for (const NamedFrame& frame : frames) texts.push_back(frame.text);
  return texts;
}

std::vector<NamedFrame> FramesPastAllocators(const Facts& facts, std::span<const uint64_t> stack,
                                             const FrameResolver& resolve) {
  std::vector<NamedFrame> frames;
  for (PlacedFrame& one : PlaceFrames(facts, stack, resolve))
    frames.push_back(std::move(one.frame));
  return frames;
}

SiteName NameSite(const Facts& facts, std::span<const uint64_t> stack,
                  const FrameResolver& resolve) {
  SiteName name{.library = LibraryOf(facts, stack)};
  const auto python = FindUsersFrame(facts.python_functions, stack);
  const bool has_python = python != stack.end();
  std::vector<PlacedFrame> frames = PlaceFrames(
      facts, has_python && name.library.empty() ? std::span(python, stack.end()) : stack, resolve);
  name.users = has_python ? std::ranges::find(frames, *python, &PlacedFrame::entry) - frames.begin()
                          : FindUsersNativeFrame(facts, frames);
  for (PlacedFrame& one : frames) name.frames.push_back(std::move(one.frame));
  return name;
}

SiteName NameSite(const Facts& facts, const Site& site, const FrameResolver& resolve) {
  if (site.IsPythonsPools()) return {{{"Python's small objects"}}};
  return NameSite(facts, site.frames, resolve);
}

std::span<const uint64_t> KeyOfSite(const Facts& facts, std::span<const uint64_t> stack) {
  if (const auto users = FindUsersFrame(facts.python_functions, stack); users != stack.end())
    return {users, 1};
  const auto first = std::ranges::find_if_not(
      stack, [&](uint64_t entry) { return IsRuntimeFile(PathAt(facts, entry)); });
  return first != stack.end() ? std::span(first, stack.end()) : stack;
}

std::string LibraryOf(const Facts& facts, std::span<const uint64_t> stack) {
  for (const uint64_t entry : stack) {
    const std::string_view path = PathAt(facts, entry);
    if (IsRuntimeFile(path)) continue;
    // TFLite's Python package makes objects for the program, as numpy does.
    const bool is_tflites =
        path.find("/ai_edge_litert/") != path.npos || FileNameOf(path).find("pywrap") != path.npos;
    if (!IsSharedLibrary(path) || is_tflites) break;
    std::string name(FileNameOf(path));
    std::ranges::replace_if(
        name,
        [](char letter) {
          const bool is_word =
              (letter >= '0' && letter <= '9') || ((letter | ' ') >= 'a' && (letter | ' ') <= 'z');
          return !is_word && std::string_view("._+-").find(letter) == std::string_view::npos;
        },
        '?');
    return name;
  }
  return "";
}

bool IsFromJavaScript(const Facts& facts, std::span<const uint64_t> stack) {
  for (const uint64_t entry : stack) {
    const std::string_view path = PathAt(facts, entry);
    if (IsJavaScripts(path)) return true;
    if (!IsRuntimeFile(path)) break;
  }
  return false;
}

std::vector<const Site*> ListedSites(const Facts& facts) {
  std::vector<const Site*> listed;
  for (const Site& site : facts.sites) {
    if (IsWorthListing(facts, site)) listed.push_back(&site);
  }
  std::stable_sort(listed.begin(), listed.end(), [](const Site* a, const Site* b) {
    return std::pair(a->figures.bytes_at_peak, a->figures.live_bytes) >
           std::pair(b->figures.bytes_at_peak, b->figures.live_bytes);
  });
  return listed;
}

std::optional<double> UntouchedShareOf(const Facts& facts, const Site& site) {
  constexpr double kLeastShare = 0.25;
  double share = site.untouched_share.value_or(0);
  // A process that was killed had no last probe, but no site had more pages than the RSS.
  if (!site.untouched_share && !site.is_estimate && facts.highest.is_rss_exact &&
      site.figures.bytes_at_peak > 0 && facts.highest.rss_bytes) {
    share = 1 - static_cast<double>(*facts.highest.rss_bytes) /
                    static_cast<double>(site.figures.bytes_at_peak);
  }
  return share >= kLeastShare ? std::optional(std::min(share, 1.0)) : std::nullopt;
}

const std::vector<CallSite>& StacksToDraw(const Facts& facts) {
  return facts.stack_min_bytes ? facts.call_sites : facts.sampled_stacks;
}

int64_t GrownBytesOf(const Facts& facts, const CallSite& stack) {
  if (stack.site >= facts.sites.size()) return 0;
  const Site& site = facts.sites[stack.site];
  const auto figure = site.figures.bytes_at_peak >= site.figures.live_bytes
                          ? &Figures::bytes_at_peak
                          : &Figures::live_bytes;
  const auto whole = site.figures.*figure > 0 ? figure : &Figures::allocated_bytes;
  return Rounded(site.grown_bytes * static_cast<double>(stack.figures.*whole) /
                 static_cast<double>(std::max<int64_t>(site.figures.*whole, 1)));
}

std::string CommandForSmallObjects(const Facts& facts) {
  return "PYTHONMALLOC=malloc tfmon run -- " + facts.quoted_command;
}

}  // namespace tfmon::report
