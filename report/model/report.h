// A capture's facts, and the conclusions that Analyze draws from them. Every view (log, JSON, CSV,
// page, exports) starts from a Report.
#pragma once

#include <numeric>

#include "report/model/facts.h"

namespace tfmon::report {

// What a finding's size is measured over.
enum class Cycle : uint8_t { kNone, kInvoke, kInterpreter };

struct FindingKind {
  std::string_view key;    // "leak_per_invoke".
  std::string_view title;  // "Leak".
  Cycle cycle = Cycle::kNone;
  bool is_leak = false;  // It fails `tfmon check --no-leaks`.
};

// The history behind a finding, and the line that was fitted to it.
struct Fit {
  AxisKind axis = AxisKind::kInvokes;
  TimeSeries series;
  double from = 0;  // In the unit of the axis.
  double to = 0;
  double from_bytes = 0;
  double rate = 0;  // Bytes for each such unit.
};

struct Finding {
  const FindingKind* kind = nullptr;  // Never null in a Report.
  double bytes = 0;  // Per cycle, if the kind has one. A slow leak's is a fraction of a byte.
  std::optional<size_t> owner;  // None when the owner is the allocator.
  bool is_outside_tflite = false;
  std::string evidence;  // Sentences with no names from the program in them.
  std::string advice;
  std::vector<uint64_t> site;  // Return addresses and PythonFrames, innermost first, if known.
  std::string command;         // For a shell: a run that would name the line. Not escaped.
  // The rest is for growth.
  bool is_container = false;  // The site has one block, which keeps growing.
  bool was_freed = false;     // By the end of the run.
  std::optional<int64_t> bytes_per_thread;
  std::optional<Fit> fit;
  // The growth of blocks, with the allocator's padding, and of mappings. Both are address space.
  double heap_bytes_a_second = 0;
  double mapped_bytes_a_second = 0;
  bool is_by_the_kernel = false;  // It is growth of the footprint, which no counted block explains.
  std::optional<int64_t> bytes_per_hour;  // At the run's pace, as far as the kernel bears it out.
  std::optional<double> seconds_left;
  std::optional<int64_t> idle_interpreters;
};

enum class Leaks : uint8_t { kUnknown, kNone, kFound };

struct LeakVerdict {
  Leaks answer = Leaks::kUnknown;
  std::string reason;  // A clause, with no full stop.
  // With kNone: the slowest leaks that the run rules out.
  std::optional<int64_t> ruled_out_per_invoke;
  std::optional<int64_t> ruled_out_per_interpreter;
  std::optional<int64_t> ruled_out_outside_blocks;  // For each invoke.
  std::optional<Fit> fit;  // Of what is in doubt, or else of all live bytes.
};

// No byte of the RSS is in two of these, so savings from different ones add up.
enum class Pool : uint8_t { kModel, kPacked, kCopies, kIndirection, kPlans, kFree };
inline constexpr size_t kPoolCount = 6;

// A change that would save memory.
struct Remedy {
  std::string_view key;
  std::string_view title;
  std::array<int64_t, kPoolCount> rss_bytes{};  // Saved, by Pool.
  int64_t anonymous_bytes = 0;
  int64_t file_pages_bytes = 0;  // What it adds to the files that steady invokes read, or takes.
  // RemediesOf works these two out from the rest. They are saved in the whole run.
  int64_t footprint_bytes = 0;
  int64_t working_set_bytes = 0;
  bool is_for_the_run = false;  // Its anonymous bytes are those of all the workers together.
  bool is_flag = false;         // The library can apply it, with no change to the program.
  bool is_bound = false;        // It saves this much at most.
  bool changes_model = false;   // The outputs or the file are then others.
  bool is_last_resort = false;  // It is left off the log's first screen.
  std::vector<int> models;      // Empty for a remedy that is for the whole process.
  std::string how;              // Sentences with no names from the program in them.
  std::string_view language;    // Of the code: "python", "c", "c++" or "sh".
  std::string code;             // Whole lines, if any, in which every path is escaped.
  std::string cost;

  int64_t& operator[](Pool pool) { return rss_bytes[static_cast<size_t>(pool)]; }
  int64_t RssBytes() const {
    return std::accumulate(rss_bytes.begin(), rss_bytes.end(), int64_t{0});
  }
};

// Something that a person must know to trust the figures. Notes are only ever shown:
// code decides by the facts behind them.
struct Note {
  std::string key;   // Stable: "no_runtime", "malloc_unseen", "was_paused", "damaged", ...
  std::string text;  // What is missing, why, and what to do.
};

struct Report : Facts {
  Needs needs;
  PagesRead pages_read;
  // Of its whole run. Only the command can find that, and gives it to one report of each run.
  std::optional<Needs> run_needs;
  LeakVerdict leaks;
  LeakVerdict leaks_besides_found;  // What it would be if all leaks that were found are accepted.
  std::vector<Finding> findings;    // By what they cost this run.
  std::vector<Remedy> remedies;     // In the order of RemediesOf.
  std::vector<Note> notes;
};

}  // namespace tfmon::report
