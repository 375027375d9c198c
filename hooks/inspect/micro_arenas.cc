#include "hooks/inspect/micro_arenas.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <unordered_map>

#include "hooks/inspect/capture.h"
#include "hooks/inspect/target/dump.h"
#include "hooks/micro/arena_facts.h"
#include "hooks/micro/micro_model.h"
#include "hooks/process/monitor.h"

namespace tfmon::inspect {
namespace {

// The reader takes a word at a time, which would otherwise be a system call each.
class CachedTarget final : public ByteSource {
 public:
  explicit CachedTarget(const Target& target) : target_(target) {}

  bool Copy(uint64_t address, void* to, size_t bytes) const override {
    const uint64_t offset = address % kLineBytes;
    if (offset + bytes <= kLineBytes) {
      if (lines_.size() == kMostLines) lines_.clear();
      const auto [line, is_new] = lines_.try_emplace(address - offset);
      if (is_new) line->second = target_.Read<Line>(address - offset);
      if (const std::optional<Line>& copy = line->second) {
        std::memcpy(to, copy->data() + offset, bytes);
        return true;
      }
    }
    // A dump can begin or end within a line.
    return target_.Read(address, {static_cast<std::byte*>(to), bytes});
  }

 private:
  static constexpr size_t kLineBytes = 1024;
  static constexpr size_t kMostLines = 1024;
  using Line = std::array<std::byte, kLineBytes>;

  const Target& target_;
  mutable std::unordered_map<uint64_t, std::optional<Line>> lines_;
};

std::vector<micro::Arena> SearchForArenas(const Target& target, const ByteSource& memory,
                                          size_t pointer_bytes) {
  constexpr uint64_t kPieceBytes = 256 << 10;
  std::vector<micro::Arena> arenas;
  std::string piece;
  for (const TargetRegion& region : target.regions()) {
    if (!region.is_writable) continue;
    for (const Range& resident : target.resident().Overlapping(region.range)) {
      for (Range rest = resident.CutTo(region.range); rest.size() != 0;
           rest.begin += piece.size()) {
        // Pieces meet at aligned addresses, so that no word is cut in two.
        piece.resize(std::min(rest.end - rest.begin, kPieceBytes - rest.begin % kPieceBytes));
        if (target.Read(rest.begin, std::as_writable_bytes(std::span(piece))))
          micro::FindArenas(memory, rest.begin, piece, pointer_bytes, arenas);
        if (arenas.size() >= kMostMicroArenas) return arenas;
      }
    }
  }
  return arenas;
}

void ReadAndRecord(const ByteSource& memory, const micro::Arena& arena, const ModelFile& model) {
  Catalog& catalog = g_recorder.catalog;
  MicroArena read = micro::ReadArena(memory, arena, model.bytes, micro::BlobsOf(catalog));
  if (read.model_structure != 0 && !model.name.empty())
    read.model_name = catalog.InternName(model.name);
  if (read.doubt == MicroDoubt::kOtherModel) {
    const MicroArena other = micro::ReadArena(memory, arena, {}, micro::BlobsOf(catalog));
    if (other.model_structure != 0) read = other;
  }
  micro::RecordArena(catalog, g_recorder.storage, read);
}

}  // namespace

ModelFile ReadModelFile(const std::string& path) {
  if (path.empty()) return {};
  const File file(path.c_str(), O_RDONLY);
  if (!file.IsOpen()) throw TargetError("cannot open " + path + ": " + std::strerror(errno));
  const Stat status = file.Status().value_or(Stat{});
  std::string bytes(8, '\0');
  // A flatbuffer has under 2 GiB.
  if (status.st_size > INT32_MAX || !file.Read(bytes.data(), bytes.size(), 0) ||
      !micro::IsModelAt(BytesAt(bytes), 0))
    throw TargetError(path + " is not a .tflite model");
  bytes.resize(status.st_size);
  if (!file.Read(bytes.data(), bytes.size(), 0)) throw TargetError("cannot read " + path);
  return {path.substr(path.rfind('/') + 1), std::move(bytes)};
}

void RecordMicroArenas(const Target& target, const HeapIndex& heap, const ModelFile& model) {
  const bool has_wheel = std::ranges::any_of(target.regions(), [](const TargetRegion& region) {
    return region.name.find("/tflite_micro/") != std::string::npos;
  });
  if (g_recorder.header().cycles.interpreters_created != 0 && model.bytes.empty() && !has_wheel)
    return;
  const CachedTarget memory(target);
  for (const micro::Arena& arena : SearchForArenas(target, memory, target.identity().word_bytes)) {
    // A freed arena keeps its bytes until the allocator uses them again, even in a smaller block.
    const std::optional<HeapBlock> block = heap.BlockHolding(arena.allocator);
    const bool is_freed =
        heap.ranges().Contains(arena.allocator) && (!block || block->address > arena.start);
    if (!is_freed) ReadAndRecord(memory, arena, model);
  }
}

std::string ExplainDump(const DumpRequest& request) {
  const ModelFile model = ReadModelFile(request.model_path);
  const std::unique_ptr<Target> dump = OpenDump(request.path, request.address);
  const CachedTarget memory(*dump);
  std::vector<micro::Arena> arenas = SearchForArenas(*dump, memory, 4);
  if (arenas.empty()) arenas = SearchForArenas(*dump, memory, 8);
  if (arenas.empty()) {
    throw TargetError(
        request.path +
        " has no arena of TFLite Micro at that address. --address must be that of the "
        "file's first byte, and the file must hold the arena's end, taken after "
        "AllocateTensors");
  }
  std::string output = ChooseOutput(*dump, request.output);
  BeginCapture(*dump);
  for (const auto limitation :
       {Limitation::kFromDump, Limitation::kHeapUnknown, Limitation::kInterpretersUnread})
    g_recorder.storage.Note(limitation);
  g_recorder.catalog.FindFact(FactKey::kPointerBytes)
      ->value.Set(static_cast<int64_t>(arenas[0].pointer_bytes));
  for (const micro::Arena& arena : arenas) ReadAndRecord(memory, arena, model);
  if (const int error = WriteCapture(output))
    throw TargetError("cannot write " + output + ": " + DescribeError(error));
  return output;
}

}  // namespace tfmon::inspect
