// The whole terminal, for as long as `tfmon top` runs.
#pragma once

#include <termios.h>

#include <csignal>
#include <optional>
#include <string>

namespace tfmon::cli {

// Puts the terminal back as it was, also on a signal and for the time of a Ctrl-Z.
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
