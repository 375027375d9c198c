// tfmon's own messages, through spdlog to the standard error that the process started with.
// The thread must be inside tfmon.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "shim/output/settings.h"

namespace tfmon {

void OpenMessages(LogLevel level);
// Messages are held back until this is called: a helper process may never have a word to say.
void ReleaseMessages();
// Until the release, later messages are dropped. The log has what they would say.
void MuteMessages();
void HoldMessagesInChild();

void Say(LogLevel level, const std::string& text);
// Never held back, since whoever asks for these wants them of every process. Any thread may call
// it.
void SayDebug(std::initializer_list<std::string_view> words);

}  // namespace tfmon
