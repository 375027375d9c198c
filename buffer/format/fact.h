// A rare fact, which is not worth a field in every item of a table.
#pragma once

#include <cstdint>

#include "buffer/format/optional_int.h"

namespace tfmon {

// Add at the end. Each says what its subject and its value are.
enum class FactKey : uint32_t {
  kNone,
  kLibraryVersion,  // Subject 0. A blob: the release that wrote the capture.
  kPointerBytes,    // Subject 0.
  kSamplesSites,    // Subject 0. 1 if the library takes native stacks unasked.
  // For a MemoryLimit, once something has been seen to grow: its bytes, and those still unused.
  kLimitBytes,
  kRoomBytes,
  kHasCpuOptions,  // No longer written: kRuntimeFeatures has it.
  kLabel,          // Subject 0. A blob: TFMON_LABEL.
  // For the log, CSV and JSON, as 0 to 2: why it could not be written. See file_io.h.
  kTextError,
  // A subgraph's owner, if it has a tensor named by a number. A blob: a TensorName for each.
  kTensorNames,
  // Subject 0. Of a CPython whose frames cannot be read: 256 * major + minor, or 0 before 3.10.
  kUnreadPython,
  // The subject of these three is a model.
  kModelIdentity,    // Equal only for the same bytes, also between processes.
  kModelVersions,    // How many models have used its record in turn, if several have.
  kIsModelWritable,  // 1 if its file is mapped so that the program can write to the model.
  kHasPython,        // Subject 0. 1 if the process holds a CPython.
  kCacheFolder,  // Subject 0. A blob: a folder on a disk, in which the process could keep caches.
  // The subject of these four is a model.
  kModelThreads,     // The most that one of its interpreters was seen to be given, or 0.
  kRuntimeCode,      // An address in its runtime's code.
  kApi,              // An Api: see model_facts.h.
  kRuntimeFeatures,  // Bits of RuntimeFeature.
  // The subject of these three is a model that has a path. They are of the breakdown near the peak.
  kModelFile,           // Bits of ModelFileFlag.
  kModelMappedBytes,    // Of all mappings of its file.
  kModelResidentBytes,  // Of those mappings.
  kAppliedKeys,         // Subject 0. The bits of ApplyKey that were asked for.
  kObstacle,            // For an Obstacle that was met: the error, as in file_io.h, or 0.
  kBackedBytes,         // Subject 0, once XNNPACK has had a graph. The sum over all loads.
  // The subject of these four is 0. They are sums over the outermost invokes, with TFMON_TRIAL.
  kOutputDigest,
  kUnreadOutputs,  // The invokes whose outputs are not in the digest.
  kTimedInvokes,
  kTimedNanoseconds,
  kSitesFull,      // Subject 0. 1 once a sampled block has found no room for its site.
  kQuotedCommand,  // Subject 0. A blob: the command line for a shell, if any word needs quotes.
  // The subject of these two is a model.
  kLargestInput,  // A blob: the Shape of the largest input that its ops were prepared for.
  kBufferOffset,  // Of a model in a buffer, from the start of its page.
  // The subject of these two is 0. Only a snapshot has them: see snapshot.h.
  kUnknownParts,  // The bits of the breakdown's parts that could not be measured.
  kHeldBlocks,    // A blob of HeldBlocks.
  kMicroRuntime,  // Subject 0. A blob: the path of the object that holds TFLite Micro.
  kMicroArena,    // Subjects from 0 up. A blob: a MicroArena.
};

enum class MemoryLimit : uint32_t { kDevice, kCgroup, kAddressSpace };
inline constexpr uint32_t kMemoryLimitCount = 3;

struct Fact {
  FactKey key;
  uint32_t subject;  // An owner, a model or the like; 0 for the process.
  OptionalInt value;
};

}  // namespace tfmon
