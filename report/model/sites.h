// Finds the user's line in a site's stack, past the frames of allocators, containers and language
// runtimes, and chooses the sites that are worth showing. Nothing here is escaped.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "report/model/frames.h"

namespace tfmon::report {

struct SiteName {
  std::vector<NamedFrame> frames;  // From the first that is not an allocator's or a runtime's.
  size_t users = 0;                // The user's own among them, unless there are none.
  std::string library;             // See LibraryOf.

  // "classify (app.py:14)", or "classify (app.py:14), through libimaging.so".
  std::string Text() const;
  std::string Source() const { return frames.empty() ? "" : frames[users].source; }
  std::vector<std::string> FrameTexts() const;
};

// A stack with Python in it starts at the user's line, unless a native library made the block.
SiteName NameSite(const Facts& facts, std::span<const uint64_t> stack,
                  const FrameResolver& resolve);
SiteName NameSite(const Facts& facts, const Site& site, const FrameResolver& resolve);

// All of a stack's frames from the first that is not an allocator's or a runtime's.
std::vector<NamedFrame> FramesPastAllocators(const Facts& facts, std::span<const uint64_t> stack,
                                             const FrameResolver& resolve);

// The entries that all stacks of one site share: the user's line in Python, and otherwise those
// from the first that is in no runtime's file.
std::span<const uint64_t> KeyOfSite(const Facts& facts, std::span<const uint64_t> stack);

// These two need no symbols. The first gives the name of the shared library that made the block,
// in letters that need no escaping. It is empty for the program, and for a language's runtime.
std::string LibraryOf(const Facts& facts, std::span<const uint64_t> stack);
bool IsFromJavaScript(const Facts& facts, std::span<const uint64_t> stack);

// Largest at the peak first. A mapping is often only a reservation, so it needs a reason to be
// here.
std::vector<const Site*> ListedSites(const Facts& facts);
// The part of a site's bytes that was never touched, if that is known to be a quarter or more.
std::optional<double> UntouchedShareOf(const Facts& facts, const Site& site);

// The stacks that a flame graph shows: those that were asked for, or else the sampled ones.
const std::vector<CallSite>& StacksToDraw(const Facts& facts);
// The stack's part of its site's growth.
int64_t GrownBytesOf(const Facts& facts, const CallSite& stack);

// Runs the program again so that each of Python's small objects is a block, and has a line.
std::string CommandForSmallObjects(const Facts& facts);

}  // namespace tfmon::report
