#include "report/analysis/remedies/snippets.h"

#include <algorithm>
#include <map>

#include "buffer/os/process_maps.h"
#include "report/strings/escape.h"
#include "report/strings/units.h"

namespace tfmon::report::advice {
namespace {

bool IsPrintable(std::string_view text) { return ForTerminal(text) == text; }

// Both languages have octal escapes, which end after three digits as C's hexadecimal ones do not.
std::string Quoted(std::string_view text, std::string_view needs_backslash) {
  const bool is_printable = IsPrintable(text);
  std::string literal = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (needs_backslash.find(letter) != std::string_view::npos) {
      literal += {'\\', letter};
    } else if (is_printable || (byte >= ' ' && byte <= '~')) {
      literal += letter;
    } else {
      literal += '\\';
      for (const int shift : {6, 3, 0}) literal += static_cast<char>('0' + (byte >> shift & 7));
    }
  }
  return literal + '"';
}

// The name stays the same for a retrained model at the same path, whose cache replaces the old.
std::string CacheNameOf(const ModelUsage& model) {
  uint64_t hash = model.IsInBuffer() ? model.info->fingerprint + model.index : 0;
  for (const unsigned char byte : model.info->path) hash = (hash ^ byte) * 0x100000001B3;
  return FormatHex(hash).substr(2) + ".xnnpack_cache";
}

}  // namespace

std::vector<ModelToLoad> LoadsOf(const Models& models) {
  std::vector<ModelToLoad> loads;
  std::map<std::string, size_t> places;
  for (const ModelUsage* model : models) {
    ModelToLoad load{.suffix = '_' + std::to_string(model->index),
                     .path = model->Has(kFileExists) ? UnescapeMapsPath(model->info->path) : "",
                     .threads = model->info->setup.threads,
                     .cache_name = CacheNameOf(*model)};
    const size_t place = places.try_emplace(load.cache_name, loads.size()).first->second;
    if (place == loads.size()) loads.push_back(load);
    loads[place].threads = std::max(loads[place].threads, load.threads);
  }
  if (loads.size() == 1) loads[0].suffix.clear();
  return loads;
}

bool LacksAPath(const Models& models) {
  return std::any_of(models.begin(), models.end(),
                     [](const ModelUsage* model) { return !model->Has(kFileExists); });
}

void AddLoad(Remedy& remedy, Api api, const Models& models, const LoadOptions& options) {
  const bool is_python = IsPythonPackage(api);
  remedy.language = is_python                                           ? "python"
                    : api == Api::kCpp || api == Api::kCompiledModelCpp ? "c++"
                                                                        : "c";
  remedy.code = (is_python ? PythonThatLoads : NativeCodeThatLoads)(api, LoadsOf(models), options);
  remedy.how += " Carry over any other options and input sizes that the program sets.";
  if (!std::all_of(models.begin(), models.end(),
                   [](const ModelUsage* model) { return model->info->setup.threads.has_value(); }))
    remedy.how +=
        " The run does not show how many threads it uses, so give load_model that number.";
  if (api == Api::kStatic) remedy.how += " The code needs the runtime's C API to be linked in.";
  remedy.how += LacksAPath(models)
                    ? " The run does not show a file for each model, so give load_model the path."
                    : " If it reaches the model through a link, put the link's path in the code.";
}

std::string Fill(std::string_view text,
                 std::initializer_list<std::pair<std::string_view, std::string_view>> values) {
  std::string filled;
  for (bool is_name = false; !text.empty(); is_name = !is_name) {
    const std::string_view part = text.substr(0, text.find('$'));
    text.remove_prefix(std::min(part.size() + 1, text.size()));
    const auto* value = std::find_if(values.begin(), values.end(),
                                     [&](const auto& named) { return named.first == part; });
    filled += is_name && value != values.end() ? value->second : part;
  }
  return filled;
}

std::string PythonLiteral(std::string_view text) {
  return (IsPrintable(text) ? "" : "b") + Quoted(text, "\"\\");
}

// Two question marks could begin a trigraph.
std::string CLiteral(std::string_view text) { return Quoted(text, "\"\\?"); }

}  // namespace tfmon::report::advice
