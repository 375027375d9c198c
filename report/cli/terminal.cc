// Writes to the standard streams, asks a terminal for its size, and takes one over for `tfmon top`.
#include "report/cli/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "report/cli/commands.h"
#include "report/strings/escape.h"

namespace tfmon::cli {

WindowSize WindowSizeOf(int descriptor) {
  winsize window{};
  ioctl(descriptor, TIOCGWINSZ, &window);
  return {window.ws_col, window.ws_row};
}

bool IsSmartTerminal(int descriptor) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

report::Style StyleOf(int descriptor) {
  report::Style style;
  if (const size_t columns = WindowSizeOf(descriptor).columns; columns > 0) {
    style.width = std::max(columns, kNarrowestWidth);
  }
  const char* no_color = std::getenv("NO_COLOR");
  style.has_color = IsSmartTerminal(descriptor) && (no_color == nullptr || *no_color == '\0');
  return style;
}

void Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    ThrowErrno("cannot write the output");
  }
}

void Tell(std::string_view message) {
  std::fprintf(stderr, "tfmon: %s\n", report::ForTerminal(message).c_str());
}

void ThrowErrno(const std::string& what) { throw Error(what + ": " + std::strerror(errno)); }

Progress::~Progress() {
  if (is_shown_) std::fputs("\r\x1b[K", stderr);
}

void Progress::Show(uint64_t done, uint64_t total) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_ || total == 0) return;
  next_ = now + std::chrono::milliseconds(100);
  if (!IsSmartTerminal(STDERR_FILENO)) return;
  std::fprintf(stderr, "\rtfmon: exporting, %3.0f%%",
               100 * static_cast<double>(done) / static_cast<double>(total));
  is_shown_ = true;
}

LiveTerminal::LiveTerminal() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGTSTP})
    sigaddset(&signals, signal);
  signals_ = signalfd(-1, &signals, SFD_CLOEXEC);
  if (signals_ < 0) ThrowErrno("cannot watch for signals");
  sigprocmask(SIG_BLOCK, &signals, &original_mask_);
  if (termios mode{}; tcgetattr(STDIN_FILENO, &mode) == 0) original_mode_ = mode;
  Enter();
}

LiveTerminal::~LiveTerminal() {
  Leave();
  close(signals_);
  sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
}

void LiveTerminal::Enter() {
  if (original_mode_) {
    termios mode = *original_mode_;
    mode.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    mode.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  }
  std::fputs("\x1b[?1049h\x1b[?25l", stdout);  // The alternate screen, with no cursor.
}

void LiveTerminal::Leave() {
  std::fputs("\x1b[?25h\x1b[?1049l", stdout);
  std::fflush(stdout);
  if (original_mode_) tcsetattr(STDIN_FILENO, TCSANOW, &*original_mode_);
}

void LiveTerminal::Draw(const std::string& text) {
  const size_t height = WindowSizeOf(STDOUT_FILENO).lines;
  std::istringstream lines(text);
  std::string frame = "\x1b[H";
  std::string line;
  // Each line is erased before it is written: erasing after a full line would take its last cell.
  for (size_t count = 1; count != height && std::getline(lines, line); ++count) {
    frame += "\x1b[K" + line + '\n';
  }
  Print(frame + "\x1b[J");
}

char LiveTerminal::Wait(double seconds) {
  std::array<pollfd, 2> sources = {
      {{signals_, POLLIN}, {original_mode_ ? STDIN_FILENO : -1, POLLIN}}};
  if (poll(sources.data(), sources.size(), static_cast<int>(seconds * 1000)) <= 0) return 0;
  if (sources[0].revents == 0) {
    char key = 0;
    return read(STDIN_FILENO, &key, 1) == 1 ? key : kQuit;
  }
  signalfd_siginfo signal{};
  if (read(signals_, &signal, sizeof signal) < 0 || signal.ssi_signo == SIGWINCH) return 0;
  if (signal.ssi_signo != SIGTSTP) return kQuit;
  Leave();
  std::raise(SIGSTOP);
  Enter();
  return 0;
}

}  // namespace tfmon::cli
