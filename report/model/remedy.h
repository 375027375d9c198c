// A change that would save memory.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

namespace tfmon::report {

// No byte of the RSS is in two of these, so savings from different ones add up.
enum class Pool : uint8_t { kModel, kPacked, kCopies, kIndirection, kPlans, kFree };
inline constexpr size_t kPoolCount = 6;

struct Remedy {
  std::string_view key;
  std::string_view title;
  std::array<int64_t, kPoolCount> rss_bytes{};  // Saved, by Pool.
  int64_t anonymous_bytes = 0;
  bool is_bound = false;      // It saves this much at most.
  std::vector<int> models;    // That it is for. Empty if it is for the whole process.
  std::string how;            // Sentences with no names from the program in them.
  std::string_view language;  // Of the code: "python", "c", "c++" or "sh".
  std::string code;           // Whole lines, if any, in which every path is escaped.
  std::string cost;

  int64_t& operator[](Pool pool) { return rss_bytes[static_cast<size_t>(pool)]; }
  int64_t RssBytes() const {
    return std::accumulate(rss_bytes.begin(), rss_bytes.end(), int64_t{0});
  }
};

}  // namespace tfmon::report
