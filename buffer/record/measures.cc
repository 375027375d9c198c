#include "buffer/record/measures.h"

#include <algorithm>
#include <cstdlib>

#include "buffer/history/clock.h"
#include "buffer/history/windows.h"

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

// The clock costs as much as the rest of a block's count, and serves only a chart. So it is read
// only when the level has moved by a visible share of the peak.
void AddToChart(Measure& measure) {
  constexpr int64_t kChartSteps = 64;
  if (std::abs(measure.live_bytes - measure.timed_bytes) > measure.peak_bytes / kChartSteps) {
    Measures::BringUpToDate(measure);
  } else if (measure.live_bytes == measure.peak_bytes) {
    AddReading(measure.over_time, measure.over_time.position, {measure.live_bytes});
  }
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
  measure.timed_bytes = measure.live_bytes;
  AddReading(measure.over_time, measure.nanoseconds / 1000, {measure.live_bytes});
}

void Measures::Add(uintptr_t key, int64_t bytes, Measure::Source source) {
  if (state_ == nullptr) return;
  const uint64_t number = ++state_->latest_block;
  const Followed block{number, bytes, source};
  if (const auto [known, is_new] = state_->blocks.insert({key, block}); !is_new) {
    // The free of the block that had this address was never seen.
    Uncount(std::exchange(known->second, block));
  }
  for (Measure* measure : state_->open) {
    ++Move(*measure, source, bytes, 1).allocations;
    ++measure->allocations;
    if (measure->live_bytes > measure->peak_bytes) {
      measure->peak_bytes = measure->live_bytes;
      measure->peak = number;
    }
    AddToChart(*measure);
  }
}

void Measures::Uncount(const Followed& block) {
  for (Measure* measure : state_->open) {
    if (block.number < measure->first_block) continue;
    Move(*measure, block.source, block.bytes, -1);
    AddToChart(*measure);
  }
}

bool Measures::Remove(uintptr_t key) {
  if (state_ == nullptr) return false;
  const auto* found = state_->blocks.find(key);
  if (found == state_->blocks.end()) return false;
  Uncount(found->second);
  state_->blocks.erase(key);
  return true;
}

void Measures::Reassign(uintptr_t key, OwnerId owner, Allocator allocator) {
  if (state_ == nullptr) return;
  auto* found = state_->blocks.find(key);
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

void Measures::Note(bool Measure::* flaw) {
  if (state_ == nullptr) return;
  for (Measure* measure : state_->open) measure->*flaw = true;
}

size_t Measures::BytesToAdd() const {
  if (state_ == nullptr) return 0;
  size_t bytes = state_->blocks.BytesToAdd(1);
  for (const Measure* measure : state_->open) bytes += measure->shares.BytesToAdd(1);
  return bytes;
}

}  // namespace tfmon
