// Limits the work that a reading does in one of the host's calls.
#pragma once

#include <cstddef>
#include <cstdint>

#include "buffer/history/clock.h"

namespace tfmon {

// Work is charged at the time that it takes on a server, so that the same program gets the same
// steps. On a slower machine, or with cold caches, a step's deadline ends it sooner.
class WorkBudget {
 public:
  // For an invoke or a malloc, which must gain less than 0.5 ms and read less than 64 kB in all.
  static WorkBudget ForStep(int64_t nanoseconds = 180'000) {
    return {nanoseconds, 32 << 10, MonotonicNanoseconds() + nanoseconds};
  }
  static WorkBudget ForLoadOrEnd() { return {5'000'000, INT64_MAX, 0}; }
  static WorkBudget Unlimited() { return {INT64_MAX, INT64_MAX, 0}; }

  void Charge(int64_t nanoseconds, size_t bytes_read = 0) {
    spent_ += nanoseconds;
    bytes_left_ -= static_cast<int64_t>(bytes_read);
    if (deadline_ == 0 || spent_ < next_clock_check_) return;
    next_clock_check_ = spent_ + kClockCheckInterval;
    is_late_ = MonotonicNanoseconds() >= deadline_;
  }
  void Abandon() { bytes_left_ = 0; }
  bool IsSpent() const { return spent_ >= limit_ || bytes_left_ <= 0 || is_late_; }
  bool IsHalfLeft() const { return !IsSpent() && spent_ < limit_ / 2; }
  // A step does not wait for a lock that another thread's load may hold.
  bool IsStep() const { return deadline_ != 0; }
  int64_t spent_nanoseconds() const { return spent_; }

 private:
  static constexpr int64_t kClockCheckInterval = 10'000;

  WorkBudget(int64_t limit, int64_t bytes, uint64_t deadline)
      : limit_(limit), bytes_left_(bytes), deadline_(deadline) {}

  int64_t limit_;
  int64_t bytes_left_;
  uint64_t deadline_;
  int64_t spent_ = 0;
  int64_t next_clock_check_ = kClockCheckInterval;
  bool is_late_ = false;
};

}  // namespace tfmon
