// Turns return addresses into functions, and notes the libraries that it cannot use.
#include "report/symbols/symbolizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "report/model/frames.h"
#include "report/model/names.h"
#include "report/symbols/debug_file.h"
#include "report/symbols/source_files.h"

namespace tfmon::report {
namespace {

// Where distributions and `objcopy --only-keep-debug` leave a module's symbols.
std::vector<std::string> SeparateDebugPaths(const ModuleInfo& module) {
  if (module.build_id.size() <= 2) return {};
  return {module.path + ".debug",
          fmt::format("/usr/lib/debug/.build-id/{}/{}.debug", module.build_id.substr(0, 2),
                      module.build_id.substr(2))};
}

// LiteRT's wheels have no build id. The extent in memory tells most of their versions apart.
bool IsTheBuildThatRan(const DebugFile& file, const ModuleInfo& module) {
  return file.BuildId() == module.build_id &&
         (!module.build_id.empty() || file.EndAddress() == module.end - module.load_bias);
}

}  // namespace

struct Symbolizer::State {
  std::vector<ModuleInfo> modules;
  PythonFunctions python_functions;
  std::map<const ModuleInfo*, std::unique_ptr<DebugFile>>
      files;  // Null for a file that cannot be used.
  std::unordered_map<uint64_t, std::vector<Frame>> frames;
  std::vector<std::string> caveats;
  SourceFiles sources;

  void Warn(std::string caveat) {
    if (std::find(caveats.begin(), caveats.end(), caveat) == caveats.end()) {
      caveats.push_back(std::move(caveat));
    }
  }

  std::unique_ptr<DebugFile> Open(const ModuleInfo& module) {
    for (const std::string& path : SeparateDebugPaths(module)) {
      auto file = DebugFile::Open(path);
      if (file && IsTheBuildThatRan(*file, module)) return file;
    }
    auto file = DebugFile::Open(module.path);
    if (!file || !IsTheBuildThatRan(*file, module)) {
      Warn(fmt::format("{} {}, so its frames are given as module+offset.", module.path,
                       file ? "is not the build that ran" : "is missing or is not an ELF file"));
      return nullptr;
    }
    if (module.build_id.empty()) {
      Warn(module.path + " has no build id, so only its size shows that it is the build that ran.");
    }
    return file;
  }

  std::vector<Frame> LookUp(uint64_t return_address) {
    if (const std::optional<PythonLine> python = PythonLineOf(python_functions, return_address)) {
      return {Frame{.function = python->function.name,
                    .file = python->function.file,
                    .line = python->line,
                    .is_python = true}};
    }
    const auto [module, is_ambiguous] = FindModule(modules, return_address);
    if (is_ambiguous) {
      Warn("Libraries were unloaded and others took their addresses; those frames stay numbers.");
    }
    if (module == nullptr) return {Frame{.offset = return_address, .address = return_address}};

    const auto [file, is_new] = files.try_emplace(module);
    if (is_new) file->second = Open(*module);
    // The instruction after the call may be of another line or function.
    const uint64_t call = return_address - 1;
    std::vector<Frame> found =
        file->second ? file->second->FramesAt(call - module->load_bias) : std::vector<Frame>(1);
    for (Frame& frame : found) {
      frame.module = module->path;
      frame.address = return_address;
      frame.offset = return_address - module->load_bias;
    }
    return found;
  }
};

Symbolizer::Symbolizer(const Report& report) : state_(std::make_unique<State>()) {
  state_->sources = SourceFiles(report.started_unix_nanoseconds);
  state_->modules = report.modules;
  state_->python_functions = report.python_functions;
}

Symbolizer::~Symbolizer() = default;

const std::vector<Frame>& Symbolizer::Resolve(uint64_t return_address) {
  const auto [entry, is_new] = state_->frames.try_emplace(return_address);
  if (is_new) entry->second = state_->LookUp(return_address);
  return entry->second;
}

std::vector<Frame> Symbolizer::Resolve(const CallSite& site) {
  std::vector<Frame> stack;
  for (const uint64_t address : site.frames) {
    const std::vector<Frame>& frames = Resolve(address);
    stack.insert(stack.end(), frames.begin(), frames.end());
  }
  return stack;
}

std::vector<Frame> Symbolizer::CallersOf(const CallSite& site) {
  std::vector<Frame> stack = Resolve(site);
  const auto is_new = [](const Frame& frame) {
    return frame.symbol.starts_with("_Znw") || frame.symbol.starts_with("_Zna");
  };
  stack.erase(stack.begin(), std::find_if_not(stack.begin(), stack.end(), is_new));
  return stack;
}

std::string Symbolizer::SourceOf(const Frame& frame) {
  return state_->sources.Line(frame.file, frame.line);
}

const std::vector<std::string>& Symbolizer::Caveats() const { return state_->caveats; }

namespace {

constexpr size_t kFrameIndent = 10;

// "ns::Eval<T>(A, B)" as "ns::Eval<>()", so that a narrow line keeps the name.
std::string WithoutArguments(std::string function) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  for (size_t at = 0; (at = function.find(kAnonymous, at)) != std::string::npos;)
    function.erase(at, kAnonymous.size());
  std::string brief;
  int depth = 0;
  for (const char letter : function) {
    if (letter == '>' || letter == ')') --depth;
    if (depth == 0) brief += letter;
    if (letter == '<' || letter == '(') ++depth;
  }
  return depth == 0 ? brief : function;  // Operators such as << do not balance.
}

}  // namespace

FrameResolver ResolverOf(Symbolizer& symbolizer, size_t width) {
  return [&symbolizer, width](uint64_t address) {
    std::vector<NamedFrame> functions;
    for (Frame frame : symbolizer.Resolve(address)) {
      NamedFrame& named = functions.emplace_back(
          NamedFrame{.function = frame.function, .source = symbolizer.SourceOf(frame)});
      if (!frame.is_python && frame.Text().size() + kFrameIndent > width)
        frame.function = WithoutArguments(frame.function);
      named.text = frame.Text();
    }
    return functions;
  };
}

}  // namespace tfmon::report
