// The code that remedies print. Each snippet is a whole file: it runs, or compiles, as it is.
//
// The weight cache needs the most care. XNNPACK notices no change of model, and truncates a cache
// that another process is using. So both languages' code follows one protocol:
//
//   1. Open the model, and from then on reach it through that descriptor. A deployment that
//      replaces the file meanwhile cannot pair one model with another's cache.
//   2. Hash the model's bytes, the runtime's and the CPU's features. Times would not do: a
//      read-only image gives every version of a file the same ones.
//   3. Lock CACHE.key, which holds the hash and size of the last cache that was finished.
//   4. If those differ, empty the key on the disk, unlink the cache, and build it with a load that
//      is then thrown away. Sync the cache, and only then write the key. A crash leaves no key, and
//      workers that have the old cache mapped keep their unlinked file.
//   5. Load the model from the cache, and unlock.
//
// If the cache's folder cannot be used, the code warns and loads the model without one.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "buffer/format/model_facts.h"
#include "report/analysis/remedies/model_usage.h"

namespace tfmon::report::advice {

struct ModelToLoad {
  std::string suffix;  // Of its variable or function: "_2", or nothing if it is the only one.
  std::string path;    // If it is empty, the snippet has a function that takes it.
  // If the number is unknown, as it never is in Python, the function takes it too.
  std::optional<int64_t> threads;
  std::string cache_name;
};

struct LoadOptions {
  std::string cache_folder;  // Empty for no weight cache.
  bool has_transient_indirection = false;
  bool has_xnnpack = true;
};

// The versions of a model that were loaded from one path need one load between them.
std::vector<ModelToLoad> LoadsOf(const Models& models);
bool LacksAPath(const Models& models);
// Adds code to a remedy that takes the place of the program's own load.
void AddLoad(Remedy& remedy, Api api, const Models& models, const LoadOptions& options);

// XNNPACK's options are there only for the two kinds of CompiledModel, and for kC, kCpp and
// kStatic. Only an Interpreter of Python or C++ can do without XNNPACK.
std::string PythonThatLoads(Api api, const std::vector<ModelToLoad>& models,
                            const LoadOptions& options);
std::string NativeCodeThatLoads(Api api, const std::vector<ModelToLoad>& models,
                                const LoadOptions& options);

std::string PythonThatQuantizes(const std::vector<ModelToLoad>& models);

// The rest puts values into a snippet's text. A path can hold any bytes, so each goes in as a
// literal of the snippet's language, with nothing left in it that a terminal would act on.

// Replaces each `$name$` in one pass, so that a value's own text is never taken for a name.
std::string Fill(std::string_view text,
                 std::initializer_list<std::pair<std::string_view, std::string_view>> values);

// A str, or else a bytes if the text is not printable UTF-8.
std::string PythonLiteral(std::string_view text);
// The result is also a literal of C++.
std::string CLiteral(std::string_view text);

}  // namespace tfmon::report::advice
