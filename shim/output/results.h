// When the capture gets its file, and when the log is written. The thread must be inside tfmon.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "buffer/format/layout.h"
#include "buffer/os/sync.h"
#include "shim/output/settings.h"

namespace tfmon {

void OpenResults(const Settings& settings, std::string program);

// For a program that was started without the run's variable, as Go starts its children. True if its
// parent writes to the same folder, which makes it a descendant after all.
bool JoinParentsRun();
// Until this, the process leaves no file and prints nothing.
void StartWritingResults();
// For a process that has not used TFLite, but is large or long-lived. It still prints nothing,
// since its parent may read what it prints.
void StartWritingResultsQuietly();
bool IsWritingResults();
// A process can have a live file before it writes results.
bool HasFiles();

// A parent tidies up after its children, whose first use of TFLite can be an invoke.
void TidyBeforeFork();
// The first runs while fork's locks are held, and the second once the child records again.
void ForgetResultsInChild();
void PrepareResultsInChild();

// An interpreter has ended. This writes the logs unless they were written lately.
void WriteLogsSoon();
bool WriteLogsNow();
void WriteLogsAtExit();
// A signal handler can stop another thread inside tfmon for good, as crash handlers do, and _exit
// must not wait for that thread.
bool CanAcquireLocks();
// At _exit or exec, perhaps in a signal handler.
void SealAtAbruptEnd(Exit exit);
// The process goes on after its seal, so later counts must reach its files.
void UnsealCapture();

// Takes one short step of what is due: a checkpoint, or putting back a file that was lost. None of
// the tables' locks may be held.
void KeepCaptureCurrent();
bool DoesCheckpointWantStep();
bool IsCheckpointFarBehind();
// Before the process becomes `user`, or without one, before chroot.
void PrepareToLoseAccess(std::optional<uid_t> user);

// Warns, once each, of what has gone wrong since the last call.
void AnnounceTrouble();

Mutex<LockRank::kResults>& ResultsMutex();

}  // namespace tfmon
