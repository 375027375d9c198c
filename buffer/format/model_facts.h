// The values of the facts that say how a program loads a model, from which advice is written.
#pragma once

#include <cstdint>

namespace tfmon {

// The interface through which the program reaches a model's runtime. Add at the end.
enum class Api : uint8_t {
  kUnknown,
  kFramework,  // A library such as MediaPipe, which keeps the runtime's options to itself.
  kLiteRtPython,
  kTfliteRuntimePython,
  kTensorFlowPython,
  kCompiledModelPython,
  kCFromPython,  // TFLite's C API, through ctypes or the like.
  kC,
  kCpp,
  kCompiledModelC,
  kCompiledModelCpp,
  kStatic,  // The runtime is linked into the program, which hides the calls between them.
};
inline constexpr Api kLastApi = Api::kStatic;

// The bits of FactKey::kRuntimeFeatures.
enum RuntimeFeature : uint8_t {
  kHasXnnpackOptions = 1,  // The program can set them in the way that tfmon's advice does.
  kHasWeightCache = 2,     // XNNPACK's cache in a file, of a release in which it works.
  // LiteRT-LM's library, opened with dlopen. It exports the C API beside its own.
  kMayBeLiteRtLm = 4,
};

// The bits of FactKey::kModelFile.
enum ModelFileFlag : uint8_t {
  kFileExists = 1,       // Its path still leads to a file.
  kFileIsTheModel = 2,   // The file is no archive, so the runtime can load it by that path.
  kFileIsInMemory = 4,   // It lies on tmpfs, whose pages the kernel cannot drop.
  kFileWasPatched = 8,   // The program has written to a private mapping of it.
  kFileIsWritable = 16,  // One of its mappings lets the program write, at this moment.
};

}  // namespace tfmon
