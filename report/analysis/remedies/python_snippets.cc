// The remedies' Python. No function has an empty line in it, which would end it at a prompt.
#include "report/analysis/remedies/snippets.h"

namespace tfmon::report::advice {
namespace {

constexpr std::string_view kInterpreterCode = R"(from $module$ import Interpreter$resolver_type$

def open_model(path, threads):
    interpreter = Interpreter(path, num_threads=threads$resolver$)
    interpreter.allocate_tensors()
    return interpreter
)";

constexpr std::string_view kWithoutDelegates = R"(,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)";

constexpr std::string_view kCompiledModelCode =
    R"(from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_options import CpuOptions
from ai_edge_litert.options import Options

def open_model(path, threads$cache_parameter$):
    cpu = CpuOptions(num_threads=threads$cache$$flags$)
    return CompiledModel.from_file(path, options=Options(cpu_options=cpu))
)";

constexpr std::string_view kCacheImports = R"(import fcntl, os, warnings
try:
    from _blake2 import blake2b  # hashlib would also load OpenSSL, which takes 3 MB.
except ImportError:
    from hashlib import blake2b
import ai_edge_litert
)";

// The lock is released by name, since a fork on another thread would keep it past the close.
constexpr std::string_view kPythonCacheCode = R"(
def cache_key(path):
    digest = blake2b(ai_edge_litert.__version__.encode())
    for name in path, os.path.join(ai_edge_litert.__path__[0], "libLiteRt.so"):
        with open(name, "rb") as file:
            while block := file.read(1 << 16):
                digest.update(block)
    with open("/proc/cpuinfo", "rb") as cpu:
        lines = {line for line in cpu if line.startswith((b"flags", b"Features", b"CPU part"))}
    digest.update(b"".join(sorted(lines)))
    return digest.hexdigest()

def refresh_cache(path, threads, cache, stamp):
    # The stamp describes a cache only once that is whole and on the disk.
    key = cache_key(path)
    describe = lambda: f"{key} {os.path.getsize(cache)}".encode()
    stamp.seek(0)
    if os.path.exists(cache):
        if stamp.read() == describe():
            return
        os.unlink(cache)
    stamp.truncate(0)
    os.fsync(stamp.fileno())
    open_model(path, threads, cache)
    with open(cache, "rb") as file:
        os.fsync(file.fileno())
    stamp.write(describe())

def open_with_cache(path, threads, cache):
    with open(path, "rb") as file:
        path = f"/proc/self/fd/{file.fileno()}"  # The same file, even if it is replaced now.
        try:
            os.makedirs(os.path.dirname(cache), 0o700, exist_ok=True)
            with open(os.fsdecode(cache) + ".key", "a+b", buffering=0) as stamp:
                fcntl.flock(stamp, fcntl.LOCK_EX)
                try:
                    refresh_cache(path, threads, cache, stamp)
                    return open_model(path, threads, cache)
                finally:
                    fcntl.flock(stamp, fcntl.LOCK_UN)
        except OSError as error:
            warnings.warn(f"no weight cache: {error}")
            return open_model(path, threads)
)";

constexpr std::string_view kQuantizeCode =
    R"(# python3 -m venv quantizer && quantizer/bin/pip install ai-edge-quantizer
# Then run this with quantizer/bin/python.
import os, pathlib
from ai_edge_quantizer import qtyping, quantizer

def quantize(path, suffix=""):
    source = pathlib.Path(os.fsdecode(path))
    maker = quantizer.Quantizer(bytearray(source.read_bytes()))
    maker.add_dynamic_config(".*", qtyping.TFLOperationName.FULLY_CONNECTED, 8)
    maker.quantize().export_model(f"{source.stem}{suffix}.dense-int8.tflite", overwrite=True)
)";

std::string_view ModuleOf(Api api) {
  if (api == Api::kTensorFlowPython) return "tensorflow.lite.python.interpreter";
  return api == Api::kTfliteRuntimePython ? "tflite_runtime.interpreter"
                                          : "ai_edge_litert.interpreter";
}

std::string DefinitionsFor(Api api, const LoadOptions& options) {
  if (api != Api::kCompiledModelPython) {
    return Fill(kInterpreterCode, {{"module", ModuleOf(api)},
                                   {"resolver_type", options.has_xnnpack ? "" : ", OpResolverType"},
                                   {"resolver", options.has_xnnpack ? "" : kWithoutDelegates}});
  }
  const bool has_cache = !options.cache_folder.empty();
  std::string code =
      Fill(kCompiledModelCode,
           {{"cache_parameter", has_cache ? ", cache=\"\"" : ""},
            {"cache", has_cache ? ", xnnpack_weight_cache_path=cache" : ""},
            {"flags", options.has_transient_indirection ? ", xnnpack_flags=0x23" : ""}});
  return has_cache ? std::string(kCacheImports).append(code).append(kPythonCacheCode) : code;
}

std::string PathLine(const std::string& path) { return "\npath = " + PythonLiteral(path) + '\n'; }

}  // namespace

std::string PythonThatLoads(Api api, const std::vector<ModelToLoad>& models,
                            const LoadOptions& options) {
  std::string code = DefinitionsFor(api, options);
  const std::string variable = api == Api::kCompiledModelPython ? "model" : "interpreter";
  for (const ModelToLoad& model : models) {
    const std::string arguments = "(path, threads=" + std::to_string(model.threads.value_or(1));
    const std::string call =
        options.cache_folder.empty()
            ? "open_model" + arguments + ")\n"
            : "open_with_cache" + arguments +
                  ", cache=" + PythonLiteral(options.cache_folder + '/' + model.cache_name) + ")\n";
    code += model.path.empty() ? "\ndef load_model" + model.suffix + "(path):\n    return "
                               : PathLine(model.path) + variable + model.suffix + " = ";
    code += call;
  }
  return code;
}

std::string PythonThatQuantizes(const std::vector<ModelToLoad>& models) {
  std::string code(kQuantizeCode);
  for (const ModelToLoad& model : models) {
    // Files in different folders can have one name.
    const std::string suffix = model.suffix.empty() ? "" : ", " + PythonLiteral(model.suffix);
    if (!model.path.empty()) code += PathLine(model.path) + "quantize(path" + suffix + ")\n";
  }
  return code;
}

}  // namespace tfmon::report::advice
