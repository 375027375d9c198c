// States an invariant. A build with checks stops where one is false; others do not evaluate it.
#pragma once

#ifdef TFMON_CHECKED

#include <unistd.h>

#include <string_view>

namespace tfmon {

// A check can fail inside malloc, so this does not use stdio.
[[noreturn]] inline void FailCheck(std::string_view message) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  __builtin_trap();
}

}  // namespace tfmon

#define TFMON_CHECK_TEXT(line) #line
#define TFMON_CHECK_PLACE(line) __FILE__ ":" TFMON_CHECK_TEXT(line)
#define TFMON_CHECK(condition) \
  ((condition)                 \
       ? void()                \
       : ::tfmon::FailCheck("tfmon: " TFMON_CHECK_PLACE(__LINE__) ": not " #condition "\n"))

#else

#define TFMON_CHECK(condition) static_cast<void>(false && (condition))

#endif
