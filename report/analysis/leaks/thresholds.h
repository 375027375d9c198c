// Every threshold of the leak test, each with the case that needs it. docs/leaks.md explains the
// test. A "share" is a fraction of the growth that is being looked at.
#pragma once

#include <cstddef>

namespace tfmon::report::leaks {

// The least growth that is a leak, in bytes.
inline constexpr double kLeastBytesInAnOp = 256;  // An op's level is the same after each invoke.
inline constexpr double kLeastBytes = 4096;       // A program's level wanders a little.
inline constexpr double kLeastBytesInFewRises = 256'000;  // In few steps or loads, or idle time.
inline constexpr double kLargeBytes = 1'000'000;          // A backlog, or steps at any gaps.

// The shortest growth that is a leak.
inline constexpr double kLeastInvokes = 8;
inline constexpr double kLeastLoads = 4;
inline constexpr double kLeastRunShare = 1.0 / 16;  // Any program may be growing as it ends.

// The most growth that still gives the verdict `none`, in bytes.
inline constexpr double kToleratedRise = 200'000;  // Under a third of a steady leak of 1 MB.
inline constexpr double kToleratedGain = 500'000;  // Over the whole run, warm-up included.
inline constexpr double kSmallLeakFactor = 16;     // A leak this far under the least is `unknown`.
inline constexpr double kDecidingRunLengths = 3;   // Growth is then over in the first third.

// One-time jumps, such as a model's load, are taken out before a shape is fitted.
inline constexpr size_t kMostJumps = 2;
inline constexpr double kJumpFactor = 8;  // A jump is this many times any other change.

// Steady growth.
inline constexpr double kNormalDeviates = 4.75;     // A random walk exceeds this once in a million.
inline constexpr double kLeastRises = 10;           // Enough, if the floor never falls.
inline constexpr double kMostFallShare = 1.0 / 20;  // What still counts as never falling.
inline constexpr double kMostCoarseFallShare = 1.0 / 50;  // Merging windows hides falls.
inline constexpr size_t kLeastCoarseFloors = 7;
inline constexpr double kLeastCoarseRises = 24;        // Fewer floors can lack a fall by chance.
inline constexpr double kLeastNoiseShare = 1.0 / 100;  // Windows are merged only to get below this.
inline constexpr double kLeastShareInAThird = 1.0 / 12;  // A warm-up leaves a third without.
inline constexpr double kLeastLaterPace = 0.45;   // Of the first half's. A filling cache slows.
inline constexpr double kLeastSettledPace = 0.9;  // After cutting the warm-up a second time.
inline constexpr double kWarmUpDeviations = 4;    // Early floors this far off the line are warm-up.
inline constexpr double kRestGaps = 3;            // A rest is this many usual gaps between rises.

// A curve that flattens, as the pace of a part of the run over that of the part before it.
inline constexpr double kSecondQuarterPace = 0.7;
inline constexpr double kLaterQuarterPace = 0.8;
inline constexpr double kEarlierPace = 1.05;  // The other way round, for a short line.

// Growth in steps.
inline constexpr size_t kLeastSteps = 4;
inline constexpr double kLeastStepShare = 1.0 / 64;
inline constexpr double kLeastShareInSteps = 0.8;
inline constexpr double kLeastRunShareOfSteps = 0.45;  // Threads start, or files load, in a row.
inline constexpr double kStepGapSlack = 0.08;
inline constexpr double kStepSizeSlack = 0.15;
inline constexpr double kLeastDoublingFactor = 1.1;  // Python's list grows by an eighth.
inline constexpr double kMostDoublingFactor = 4.5;   // Python's set grows fourfold.
inline constexpr double kDoublingFactorSlack = 0.07;
inline constexpr double kDoublingGapSlack = 0.15;
inline constexpr size_t kLeastScatteredSteps = 5;  // And as many new blocks.
inline constexpr double kLeastLaterShare = 0.6;    // Of scattered steps, after the first quarter.
// How far beyond the expected a step may be late, a tooth high, or a free large.
inline constexpr double kMargin = 1.25;

// Growth that comes and goes, as a collector's or a batch's does.
inline constexpr double kGivenBackShare = 0.15;  // With less left, the growth was given back.
inline constexpr double kToothFactor = 8;  // Growth within this many earlier swings is a tooth.
inline constexpr double kLeastToothFall = 0.6;  // Of the largest swing.
inline constexpr size_t kMostTeeth = 8;         // With more, merged windows show the troughs.
inline constexpr double kTroughSlack = 1.0 / 40;
inline constexpr double kMostGarbageBytes = 64'000;  // A collector lets this much wait,
inline constexpr double kMostGarbageCycles = 256;    // for this many invokes or loads.
inline constexpr double kFreedShare = 0.25;  // With less left at the exit, the growth was freed.
inline constexpr double kKeptShare = 0.75;

// Growth in idle time, which is most often a program importing, or writing its results.
inline constexpr double kLeastIdleSeconds = 1;
inline constexpr double kExitSeconds = 0.2;    // Growth may stop this long before the end.
inline constexpr double kLeastIdlePace = 0.6;  // Of the mean, in each eighth. A loop keeps its
inline constexpr double kMostIdlePace = 1.5;   // pace, and imports do not.
inline constexpr double kLeastBytesInABurst = 4'000'000;  // For growth that lasts under a second.
inline constexpr double kLeastBlocksInABurst = 16;

// Growth of the footprint. The kernel counts pages, and any program touches a few more as it runs.
inline constexpr double kLeastBytesInFootprint = 1'000'000;
inline constexpr double kLeastShareOfFootprint = 1.0 / 50;  // For growth that has no shape.
inline constexpr double kLeastUnexplainedShare = 1.0 / 3;   // Less is the counted blocks' overhead.
inline constexpr double kMostPinnedShare = 4;  // With more free memory, a leak is not its cause.
// Robson showed that a heap can need the peak of its blocks times log2 of their sizes' ratio. Those
// in glibc's have 16 bytes to 128 KiB. Until the heap has grown that much, fragmenting may end.
inline constexpr double kMostFragmentation = 13;
inline constexpr double kHeaderShare =
    1.0 / 20;  // With less, only the blocks' headers were touched.
inline constexpr double kLeastTouchedShare = 0.5;  // With more, all of a leak is taken to be used.
inline constexpr double kLeastSecondsWithoutInvokes = 2;  // For a verdict by time alone.
// The garbage that each collector lets pile up, at its defaults, before it has to run.
inline constexpr double kGarbageInGo = 16'000'000;  // Its least goal is 4 MB, and it frees late.
inline constexpr double kGarbageInScripts = 64'000'000;  // V8's young objects, and Ruby's limit.
inline constexpr double kGarbageShareOfRam = 1.0 / 64;   // The heap that Java starts with.

// The sites of a leak.
inline constexpr double kLeastSiteShare = 1.0 / 50;  // A list of results grows beside the results,
inline constexpr double kLeastSiteBytes = 64'000;    // but this much in new blocks is a leak apart.
inline constexpr double kLeastLatePace = 0.25;       // Of a site's mean. A full cache has stopped.
inline constexpr double kUnsampledShare =
    0.2;  // What sites may fall short by, besides their error.
inline constexpr double kLeastTimesASitesFall = 3;  // For a site with a small part of the growth.
inline constexpr size_t kMostSitesInAnAccount = 8;

// Interpreters or delegates that accumulate.
inline constexpr double kLeastAccumulated = 4;
inline constexpr double kLargestPool = 16;             // Built together, before any invoke.
inline constexpr double kLargestUnfinishedPool = 100;  // A running process may still be starting.

// A runtime and a Python keep some tables from their first use, which a measure may include.
inline constexpr double kFirstUseBytes = 256'000;

}  // namespace tfmon::report::leaks
