// Ranges of a target's addresses, which are 64 bits wide whatever machine the command runs on.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace tfmon::inspect {

struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  bool Contains(uint64_t address) const { return address - begin < end - begin; }
  int64_t size() const { return static_cast<int64_t>(end - begin); }
  Range CutTo(Range bounds) const {
    const uint64_t first = std::max(begin, bounds.begin);
    return {first, std::max(first, std::min(end, bounds.end))};
  }
};

// Disjoint ranges in the order of their addresses. Neighbours are joined.
class RangeSet {
 public:
  // What lies below the end of the last range is ignored.
  void Append(Range range) {
    if (!ranges_.empty()) range = range.CutTo({ranges_.back().end, UINT64_MAX});
    if (range.size() == 0) return;
    if (ranges_.empty() || ranges_.back().end != range.begin) ranges_.push_back(range);
    ranges_.back().end = range.end;
  }

  std::span<const Range> All() const { return ranges_; }

  // The first and the last of these may reach beyond the bounds.
  std::span<const Range> Overlapping(Range bounds) const {
    const auto first = std::partition_point(ranges_.begin(), ranges_.end(),
                                            [&](Range one) { return one.end <= bounds.begin; });
    return {first, std::partition_point(first, ranges_.end(),
                                        [&](Range one) { return one.begin < bounds.end; })};
  }

  int64_t BytesIn(Range bounds) const {
    int64_t bytes = 0;
    for (const Range& range : Overlapping(bounds)) bytes += range.CutTo(bounds).size();
    return bytes;
  }

  bool Covers(Range range) const { return BytesIn(range) == range.size(); }
  bool Contains(uint64_t address) const { return BytesIn({address, address + 1}) != 0; }

 private:
  std::vector<Range> ranges_;
};

}  // namespace tfmon::inspect
