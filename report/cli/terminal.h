// The standard streams: their width and colour, messages and progress.
#pragma once

#include <termios.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "report/strings/screen.h"

namespace tfmon::cli {

inline constexpr size_t kNarrowestWidth = 30;

struct WindowSize {
  size_t columns = 0;
  size_t lines = 0;
};

// Zeros for anything but a terminal that knows its size.
WindowSize WindowSizeOf(int descriptor);
// A terminal that understands escape sequences.
bool IsSmartTerminal(int descriptor);
// The terminal's width and colour. A pipe gets neither, so its output equals the library's log.
report::Style StyleOf(int descriptor);

// To stdout. Throws Error if it cannot be written.
void Print(std::string_view text);
// One line on stderr, escaped and starting with "tfmon: ".
void Tell(std::string_view message);
// "what: " and the text of errno.
[[noreturn]] void ThrowErrno(const std::string& what);

// A percentage on stderr, if that is a terminal. It erases itself.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Show(uint64_t done, uint64_t total);

 private:
  std::chrono::steady_clock::time_point next_;
  bool is_shown_ = false;
};

// The whole terminal, for as long as `tfmon top` runs. It is put back as it was at the end, also on
// a signal and for the time of a Ctrl-Z.
class LiveTerminal {
 public:
  static constexpr char kQuit = 'q';

  LiveTerminal();
  LiveTerminal(const LiveTerminal&) = delete;
  LiveTerminal& operator=(const LiveTerminal&) = delete;
  ~LiveTerminal();

  // Replaces the screen with as many of the lines as fit.
  static void Draw(const std::string& text);
  // A key; kQuit for a signal to end; or 0 when the time is up or the screen needs drawing again.
  char Wait(double seconds);

 private:
  void Enter();
  void Leave();

  std::optional<termios> original_mode_;  // Unset when there is no keyboard.
  sigset_t original_mask_{};
  int signals_ = -1;
};

}  // namespace tfmon::cli
