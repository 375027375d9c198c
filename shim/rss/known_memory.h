// What tfmon knows of the address space without asking the kernel: where the large blocks, the
// mappings and the loaded objects lie, and how many bytes the accounts hold for each part. Both are
// read in bounded steps while other threads go on, so a block that comes or goes may be missed.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "buffer/format/breakdown.h"
#include "hooks/graph/partition.h"
#include "shim/rss/work_budget.h"

namespace tfmon {

// A range whose part of the RSS is known. An allocator's own mapping has Part::kAllocatorFree.
struct ClassifiedRange {
  enum class Kind : uint8_t { kBlock, kAnonymousMapping, kFileMapping, kObject };

  AddressRange range;
  Part part = Part::kUnexplained;
  Detail detail = Detail::kNone;
  Kind kind = Kind::kBlock;
};

// What a scan asks about the process. Tests describe a made-up one.
class KnownRanges {
 public:
  virtual ~KnownRanges() = default;

  // Starts over at address 0. Prepare must then be called until it returns true.
  virtual void Restart() {}
  virtual bool Prepare(WorkBudget& /*budget*/) { return true; }
  // Gives the first range in `within`, cut to it. If it finds none, it moves `within.begin` past
  // what it has searched, which need not be all. Calls come in the order of addresses.
  virtual std::optional<ClassifiedRange> Find(AddressRange& within, WorkBudget& budget) = 0;

  // Returns the name of the model's file in the capture, or 0 if the path is no known model's.
  virtual BlobId ModelAt(std::string_view /*path*/) const { return 0; }
  virtual bool IsTfmons(uintptr_t /*address*/, WorkBudget& /*budget*/) const { return false; }
  virtual bool HasHadBlocksNear(uintptr_t address) const = 0;
  virtual bool IsAllocatorGlibcs() const { return true; }
};

// Lists the ranges that the live interpreters have named, an interpreter at a time.
class NamedRangeCursor {
 public:
  // Gives none at the end, and also when a step finds the registry locked.
  std::optional<NamedRange> Next(WorkBudget& budget);
  bool IsAtEnd() const { return is_at_end_; }

 private:
  std::vector<NamedRange> ranges_;
  size_t next_interpreter_ = 0;
  bool is_at_end_ = false;
};

class ProcessRanges final : public KnownRanges {
 public:
  void Restart() override;
  bool Prepare(WorkBudget& budget) override;
  std::optional<ClassifiedRange> Find(AddressRange& within, WorkBudget& budget) override;
  BlobId ModelAt(std::string_view path) const override;
  bool IsTfmons(uintptr_t address, WorkBudget& budget) const override;
  bool HasHadBlocksNear(uintptr_t address) const override;
  bool IsAllocatorGlibcs() const override;

 private:
  bool ListObjects(WorkBudget& budget);
  void FindBlock(uintptr_t from, WorkBudget& budget);
  void FindMapping(uintptr_t from, WorkBudget& budget);
  bool ApplyName(const ClassifiedRange& whole, ClassifiedRange& piece, WorkBudget& budget);

  std::map<std::string, BlobId, std::less<>> model_paths_;
  uint32_t next_model_ = 0;
  NamedRangeCursor named_cursor_;
  std::map<uintptr_t, NamedRange> named_;  // By their starts. Each goes when the scan passes it.
  std::vector<ClassifiedRange> objects_;   // With tfmon's own heap, highest first.
  // The next of each kind. An empty range says only that there is none before it.
  ClassifiedRange block_;
  ClassifiedRange mapping_;
};

// `value = {}` would build a temporary of some kilobytes, and the host's stack may be tiny.
template <class Value>
void ResetInPlace(Value& value) {
  std::destroy_at(&value);
  std::construct_at(&value);
}

using BytesByPart = std::array<int64_t, kPartCount>;

// The live bytes in the accounts, with tfmon's own heap and capture as mappings.
struct CountedMemory {
  BytesByPart heap{};
  BytesByPart anonymous_mappings{};
  BytesByPart file_mappings{};
  std::array<BytesByPart, kDetailCount> named_blocks{};  // These are in `heap` too.
  int64_t live_blocks = 0;
  int64_t freed_bytes = 0;                        // So far, with the blocks' padding.
  int64_t padding_per_block = 2 * sizeof(void*);  // glibc's header and half its rounding.
  bool are_blocks_whole = true;
};

// Sums the accounts by part. One step sums those of ordinary models. With many thousands of
// accounts a pass takes several, and the ops' sums are meanwhile those of the last whole pass.
class AccountSums {
 public:
  // Returns true if it has finished a pass.
  bool Advance(WorkBudget& budget);
  const CountedMemory& Current();
  // Millions of tiny blocks have twice the usual padding, which would pass for free memory. This
  // samples the small blocks' sizes, and returns true when it has finished.
  bool MeasurePadding(WorkBudget& budget);

 private:
  void AddConstant(uintptr_t address);
  void AddNamed(const NamedRange& named);

  CountedMemory whole_;
  CountedMemory partial_;
  CountedMemory current_;
  AccountId next_account_ = 1;
  NamedRangeCursor named_cursor_;
  std::set<uintptr_t> named_starts_;  // Interpreters can share a buffer.
  size_t next_span_ = 0;
  int64_t sampled_blocks_ = 0;
  int64_t sampled_padding_ = 0;
};

}  // namespace tfmon
