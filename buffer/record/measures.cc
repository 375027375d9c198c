#include "buffer/record/measures.h"

#include <algorithm>

#include "buffer/history/windows.h"
#include "buffer/record/clock.h"

namespace tfmon {
namespace {

// Before the measure's peak can move.
Measure::Share& Move(Measure& measure, const Measure::Source& source, int64_t bytes, int blocks) {
  Measure::Share& share = measure.shares[source];
  share.bytes_at_peak = measure.BytesAtPeakOf(share);
  share.peak = measure.peak;
  share.live_bytes += blocks * bytes;
  measure.live_bytes += blocks * bytes;
  measure.live_blocks += blocks;
  if (source.allocator == Allocator::kHeap) measure.heap_bytes += blocks * bytes;
  return share;
}

}  // namespace

void Measures::Begin(Measure& measure) {
  if (state_ == nullptr) Store(state_, new State);
  state_->open.push_back(&measure);
  measure.first_block = state_->latest_block + 1;
  measure.began_nanoseconds = MonotonicNanoseconds();
}

void Measures::End(Measure& measure) {
  BringUpToDate(measure);
  std::erase(state_->open, &measure);
  if (!state_->open.empty()) return;
  const State* state = state_;
  Store(state_, nullptr);
  delete state;
}

void Measures::BringUpToDate(Measure& measure) {
  measure.nanoseconds = MonotonicNanoseconds() - measure.began_nanoseconds;
  AddReading(measure.over_time, measure.nanoseconds / 1000, {measure.live_bytes});
}

void Measures::Add(uintptr_t key, int64_t bytes, Measure::Source source) {
  if (state_ == nullptr) return;
  // One whose free was never seen.
  Remove(key);
  const uint64_t number = ++state_->latest_block;
  state_->blocks.emplace(key, Followed{number, bytes, source});
  for (Measure* measure : state_->open) {
    ++Move(*measure, source, bytes, 1).allocations;
    ++measure->allocations;
    if (measure->live_bytes > measure->peak_bytes) {
      measure->peak_bytes = measure->live_bytes;
      measure->peak = number;
    }
    BringUpToDate(*measure);
  }
}

bool Measures::Remove(uintptr_t key) {
  if (state_ == nullptr) return false;
  const auto node = state_->blocks.extract(key);
  if (node.empty()) return false;
  const Followed& block = node.mapped();
  for (Measure* measure : state_->open) {
    if (block.number < measure->first_block) continue;
    Move(*measure, block.source, block.bytes, -1);
    BringUpToDate(*measure);
  }
  return true;
}

void Measures::Reassign(uintptr_t key, OwnerId owner, Allocator allocator) {
  if (state_ == nullptr) return;
  const auto found = state_->blocks.find(key);
  if (found == state_->blocks.end()) return;
  Followed& block = found->second;
  const Measure::Source before = block.source;
  block.source = {owner, allocator, before.line};
  for (Measure* measure : state_->open) {
    if (block.number < measure->first_block) continue;
    for (const auto& [source, sign] : {std::pair(before, -1), std::pair(block.source, 1)}) {
      Measure::Share& share = Move(*measure, source, block.bytes, sign);
      share.allocations += sign;
      if (block.number <= measure->peak) share.bytes_at_peak += sign * block.bytes;
    }
  }
}

void Measures::OnInvokeEnded() {
  if (state_ == nullptr) return;
  for (Measure* measure : state_->open) {
    const Reading reading{measure->heap_bytes, static_cast<uint32_t>(measure->live_blocks)};
    if (measure->invokes == 0) Restart(measure->over_invokes, reading);
    AddReading(measure->over_invokes, measure->invokes++, reading);
  }
}

void Measures::Note(bool Measure::*flaw) {
  if (state_ == nullptr) return;
  for (Measure* measure : state_->open) measure->*flaw = true;
}

size_t Measures::BytesToAdd() const {
  const bool grows = state_ != nullptr && state_->blocks.size() >= state_->blocks.bucket_count();
  return sizeof(Followed) + (grows ? 3 * sizeof(void*) * state_->blocks.size() : 0);
}

}  // namespace tfmon
