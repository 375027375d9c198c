// The remedies' C and C++. Each API defines LoadedModel, open_model and close_model. The rest is C
// that compiles as C++ too, and is the same for all of them.
#include "report/analysis/remedies/snippets.h"

namespace tfmon::report::advice {
namespace {

struct ApiCode {
  std::string_view text;
  std::string_view transient_indirection;  // What goes in for $flags$.
  std::string_view runtime_symbol;         // A function in the library that holds XNNPACK.
};

constexpr std::string_view kTfliteFlags =
    "\n  xnnpack.flags |= TFLITE_XNNPACK_DELEGATE_FLAG_TRANSIENT_INDIRECTION_BUFFER;";
// TensorFlow 2.15 has the flag but not this field.
constexpr std::string_view kTfliteCache = "\n  xnnpack.weight_cache_file_path = cache;";

constexpr ApiCode kCApi{R"(#include <stdbool.h>
#include <string.h>
#if __has_include("tflite/c/c_api.h")
#include "tflite/c/c_api.h"
#include "tflite/delegates/xnnpack/xnnpack_delegate.h"
#else
#include "tensorflow/lite/c/c_api.h"
#include "tensorflow/lite/delegates/xnnpack/xnnpack_delegate.h"
#endif

typedef struct {
  TfLiteModel* file;
  TfLiteDelegate* delegate;
  TfLiteInterpreter* interpreter;
} LoadedModel;

void close_model(LoadedModel* model) {
  if (model->interpreter) TfLiteInterpreterDelete(model->interpreter);
  if (model->delegate) TfLiteXNNPackDelegateDelete(model->delegate);
  if (model->file) TfLiteModelDelete(model->file);
  memset(model, 0, sizeof *model);
}

static bool open_model(LoadedModel* model, const char* path, int threads$cache_parameter$) {
  TfLiteXNNPackDelegateOptions xnnpack = TfLiteXNNPackDelegateOptionsDefault();
  xnnpack.num_threads = threads;$flags$$tflite_cache$
  model->file = TfLiteModelCreateFromFile(path);
  model->delegate = TfLiteXNNPackDelegateCreate(&xnnpack);
  model->interpreter = NULL;
  if (model->file && model->delegate) {
    TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
    TfLiteInterpreterOptionsSetNumThreads(options, threads);
    TfLiteInterpreterOptionsAddDelegate(options, model->delegate);
    model->interpreter = TfLiteInterpreterCreate(model->file, options);
    TfLiteInterpreterOptionsDelete(options);
  }
  if (model->interpreter && TfLiteInterpreterAllocateTensors(model->interpreter) == kTfLiteOk)
    return true;
  close_model(model);
  return false;
}
)",
                        kTfliteFlags, "TfLiteXNNPackDelegateCreate"};

constexpr ApiCode kCppApi{R"(#include <memory>
#if __has_include("tflite/interpreter.h")
#include "tflite/delegates/xnnpack/xnnpack_delegate.h"
#include "tflite/kernels/register.h"
#include "tflite/model.h"
#else
#include "tensorflow/lite/delegates/xnnpack/xnnpack_delegate.h"
#include "tensorflow/lite/kernels/register.h"
#include "tensorflow/lite/model.h"
#endif

struct LoadedModel {
  std::unique_ptr<tflite::FlatBufferModel> file;
  std::shared_ptr<TfLiteDelegate> delegate;
  std::unique_ptr<tflite::Interpreter> interpreter;
};

void close_model(LoadedModel* model) {
  model->interpreter.reset();
  *model = {};
}

static bool open_model(LoadedModel* model, const char* path, int threads$cache_parameter$) {
  static const tflite::ops::builtin::BuiltinOpResolverWithoutDefaultDelegates resolver;
  close_model(model);
  model->file = tflite::FlatBufferModel::BuildFromFile(path);
  if (!model->file) return false;
  TfLiteXNNPackDelegateOptions xnnpack = TfLiteXNNPackDelegateOptionsDefault();
  xnnpack.num_threads = threads;$flags$$tflite_cache$
  model->delegate.reset(TfLiteXNNPackDelegateCreate(&xnnpack), TfLiteXNNPackDelegateDelete);
  tflite::InterpreterBuilder builder(*model->file, resolver);
  builder.SetNumThreads(threads);
  builder.AddDelegate(model->delegate.get());
  return model->delegate && builder(&model->interpreter) == kTfLiteOk &&
         model->interpreter->AllocateTensors() == kTfLiteOk;
}
)",
                          kTfliteFlags, "TfLiteXNNPackDelegateCreate"};

constexpr ApiCode kCppApiWithoutXnnpack{R"(#include <memory>
#if __has_include("tflite/interpreter.h")
#include "tflite/kernels/register.h"
#include "tflite/model.h"
#else
#include "tensorflow/lite/kernels/register.h"
#include "tensorflow/lite/model.h"
#endif

struct LoadedModel {
  std::unique_ptr<tflite::FlatBufferModel> file;
  std::unique_ptr<tflite::Interpreter> interpreter;
};

static bool open_model(LoadedModel* model, const char* path, int threads) {
  static const tflite::ops::builtin::BuiltinOpResolverWithoutDefaultDelegates resolver;
  model->interpreter.reset();
  model->file = tflite::FlatBufferModel::BuildFromFile(path);
  if (!model->file) return false;
  tflite::InterpreterBuilder builder(*model->file, resolver);
  return builder(&model->interpreter, threads) == kTfLiteOk &&
         model->interpreter->AllocateTensors() == kTfLiteOk;
}
)"};

// libLiteRt.so exports no setters of CPU options. They all come down to this text.
constexpr ApiCode kCompiledModelC{R"(#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "litert/c/litert_compiled_model.h"
#include "litert/c/litert_environment.h"
#include "litert/c/litert_model.h"
#include "litert/c/litert_opaque_options.h"
#include "litert/c/litert_options.h"

typedef struct {
  LiteRtEnvironment environment;
  LiteRtModel file;
  LiteRtOptions options;
  LiteRtCompiledModel compiled;
} LoadedModel;

void close_model(LoadedModel* model) {
  if (model->compiled) LiteRtDestroyCompiledModel(model->compiled);
  if (model->options) LiteRtDestroyOptions(model->options);
  if (model->file) LiteRtDestroyModel(model->file);
  if (model->environment) LiteRtDestroyEnvironment(model->environment);
  memset(model, 0, sizeof *model);
}

static bool open_model(LoadedModel* model, const char* path, int threads$cache_parameter$) {
  char text[4200];
  snprintf(text, sizeof text, "num_threads = %d\n$flags$", threads);$toml_cache$
  LiteRtOpaqueOptions cpu, old_cpu;  // LiteRT 2.4 changed their name.
  memset(model, 0, sizeof *model);
  bool has_failed =
      LiteRtCreateEnvironment(0, NULL, &model->environment) ||
      LiteRtCreateModelFromFile(model->environment, path, &model->file) ||
      LiteRtCreateOptions(&model->options) ||
      LiteRtSetOptionsHardwareAccelerators(model->options, kLiteRtHwAcceleratorCpu) ||
      LiteRtCreateOpaqueOptions("cpu_options", strdup(text), free, &cpu) ||
      LiteRtAddOpaqueOptions(model->options, cpu) ||
      LiteRtCreateOpaqueOptions("xnnpack", strdup(text), free, &old_cpu) ||
      LiteRtAddOpaqueOptions(model->options, old_cpu) ||
      LiteRtCreateCompiledModel(model->environment, model->file, model->options, &model->compiled);
  if (has_failed) close_model(model);
  return !has_failed;
}
)",
                                  R"(flags = 35\n)", "LiteRtCreateCompiledModel"};

constexpr std::string_view kTomlCache = R"(
  if (cache) sprintf(text + strlen(text), "weight_cache_file_path = \"%.4096s\"\n", cache);)";

constexpr ApiCode kCompiledModelCpp{R"(#include <optional>
#include <string>
#include <utility>
#include <vector>
#include "litert/cc/litert_compiled_model.h"
#include "litert/cc/litert_environment.h"
#include "litert/cc/litert_options.h"

struct LoadedModel {
  std::optional<litert::Environment> environment;
  std::optional<litert::CompiledModel> compiled;
};

void close_model(LoadedModel* model) {
  model->compiled.reset();
  model->environment.reset();
}

static bool open_model(LoadedModel* model, const char* path, int threads$cache_parameter$) {
  close_model(model);
  const std::vector<litert::EnvironmentOptions::Option> defaults;
  auto environment = litert::Environment::Create(litert::EnvironmentOptions(defaults));
  auto options = litert::Options::Create();
  if (!environment || !options) return false;
  options->SetHardwareAccelerators(litert::HwAccelerators::kCpu);
  auto cpu = options->GetCpuOptions();
  if (!cpu) return false;
  cpu->SetNumThreads(threads);$flags$$litert_cache$
  model->environment.emplace(std::move(*environment));
  auto compiled = litert::CompiledModel::Create(*model->environment, std::string(path), *options);
  if (compiled) model->compiled.emplace(std::move(*compiled));
  return model->compiled.has_value();
}
)",
                                    "\n  cpu->SetXNNPackFlags(0x23);", "LiteRtCreateCompiledModel"};

constexpr std::string_view kLiteRtCache = "\n  if (cache) cpu->SetXNNPackWeightCachePath(cache);";

// A strict -std=c11 would hide POSIX. The value is the one that glibc gives it otherwise.
constexpr std::string_view kPosix = "#define _DEFAULT_SOURCE 1\n";

constexpr std::string_view kCacheIncludes = R"(#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
)";

// dlsym finds the runtime's own code, where a function's address could be a stub in the program.
constexpr std::string_view kCacheCode = R"(
static void hash_bytes(uint64_t* hash, const char* bytes, size_t count) {
  for (size_t i = 0; i < count; ++i) *hash = (*hash ^ (unsigned char)bytes[i]) * 0x100000001b3;
}

static bool hash_file(uint64_t* hash, const char* path) {
  char block[4096];
  ssize_t count = -1;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  while ((count = read(file, block, sizeof block)) > 0) hash_bytes(hash, block, (size_t)count);
  close(file);
  return count == 0;
}

static bool hash_runtime_and_cpu(uint64_t* hash) {
  char line[8192];
  bool has_runtime = false;
  unsigned long start, end, code = (unsigned long)dlsym(NULL, "$symbol$");
  if (!code) code = (unsigned long)close_model;  // The runtime is linked statically.
  FILE* file = fopen("/proc/self/maps", "re");
  while (file && fgets(line, sizeof line, file)) {
    if (sscanf(line, "%lx-%lx", &start, &end) != 2 || code < start || code >= end) continue;
    line[strcspn(line, "\n")] = 0;
    has_runtime = hash_file(hash, line + strcspn(line, "/"));
  }
  if (!file || fclose(file) || !(file = fopen("/proc/cpuinfo", "re"))) return false;
  while (fgets(line, sizeof line, file)) {
    if (!strncmp(line, "flags", 5) || !strncmp(line, "Features", 8) || !strncmp(line, "CPU part", 8))
      hash_bytes(hash, line, strlen(line));
  }
  return fclose(file) == 0 && has_runtime;
}

// The stamp holds the hash and size of a cache only once that is whole and on the disk.
static bool refresh_cache(LoadedModel* model, const char* path, int threads, const char* cache, int stamp) {
  uint64_t key[2] = {0xcbf29ce484222325, 0}, stamped[2];
  struct stat status;
  if (!hash_file(key, path) || !hash_runtime_and_cpu(key)) return false;
  if (stat(cache, &status) == 0) {
    key[1] = (uint64_t)status.st_size;
    if (pread(stamp, stamped, 16, 0) == 16 && !memcmp(key, stamped, 16)) return true;
    if (unlink(cache)) return false;
  }
  if (ftruncate(stamp, 0) || fsync(stamp) || !open_model(model, path, threads, cache)) return false;
  close_model(model);
  int built = open(cache, O_RDONLY | O_CLOEXEC);
  if (built < 0) return false;
  bool is_synced = fsync(built) == 0 && fstat(built, &status) == 0;
  close(built);
  key[1] = (uint64_t)status.st_size;
  return is_synced && pwrite(stamp, key, 16, 0) == 16;
}

static bool open_with_cache(LoadedModel* model, const char* path, int threads, const char* name) {
  static const char folder[] = $folder$;
  char opened[32], cache[sizeof folder + 64], stamp_path[sizeof cache + 4];
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  snprintf(opened, sizeof opened, "/proc/self/fd/%d", file);  // Even if it is replaced now.
  snprintf(cache, sizeof cache, "%s/%s", folder, name);
  snprintf(stamp_path, sizeof stamp_path, "%s.key", cache);
  mkdir(folder, 0700);
  int stamp = open(stamp_path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
  bool has_cache = stamp >= 0 && flock(stamp, LOCK_EX) == 0 &&
                   refresh_cache(model, opened, threads, cache, stamp);
  if (!has_cache) perror("no weight cache");
  bool is_open = open_model(model, opened, threads, has_cache ? cache : NULL);
  if (stamp >= 0) flock(stamp, LOCK_UN), close(stamp);
  close(file);
  return is_open;
}
)";

constexpr std::string_view kLoadCode = R"(
bool load_model$suffix$(LoadedModel* model$path_parameter$$threads_parameter$) {$path$
  return $function$(model, path, $threads$$cache$);
}
)";

const ApiCode& CodeOf(Api api, const LoadOptions& options) {
  if (api == Api::kCompiledModelC) return kCompiledModelC;
  if (api == Api::kCompiledModelCpp) return kCompiledModelCpp;
  if (api != Api::kCpp) return kCApi;
  return options.has_xnnpack ? kCppApi : kCppApiWithoutXnnpack;
}

std::string FunctionThatLoads(const ModelToLoad& model, bool has_cache) {
  const bool has_path = !model.path.empty();
  return Fill(kLoadCode,
              {{"suffix", model.suffix},
               {"path_parameter", has_path ? "" : ", const char* path"},
               {"path", has_path ? "\n  const char* path = " + CLiteral(model.path) + ';' : ""},
               {"function", has_cache ? "open_with_cache" : "open_model"},
               {"threads_parameter", model.threads ? "" : ", int threads"},
               {"threads", model.threads ? std::to_string(*model.threads) : "threads"},
               {"cache", has_cache ? ", " + CLiteral(model.cache_name) : ""}});
}

}  // namespace

std::string NativeCodeThatLoads(Api api, const std::vector<ModelToLoad>& models,
                                const LoadOptions& options) {
  const ApiCode& api_code = CodeOf(api, options);
  const bool has_cache = !options.cache_folder.empty();
  const auto with_cache = [&](std::string_view text) { return has_cache ? text : ""; };
  std::string code(has_cache || api == Api::kCompiledModelC ? kPosix : "");
  code += with_cache(kCacheIncludes);
  code += Fill(api_code.text,
               {{"flags", options.has_transient_indirection ? api_code.transient_indirection : ""},
                {"cache_parameter", with_cache(", const char* cache")},
                {"tflite_cache", with_cache(kTfliteCache)},
                {"toml_cache", with_cache(kTomlCache)},
                {"litert_cache", with_cache(kLiteRtCache)}});
  code += Fill(with_cache(kCacheCode),
               {{"symbol", api_code.runtime_symbol}, {"folder", CLiteral(options.cache_folder)}});
  for (const ModelToLoad& model : models) code += FunctionThatLoads(model, has_cache);
  return code;
}

}  // namespace tfmon::report::advice
