#include "shim/output/messages.h"

#include <pthread.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <memory>
#include <utility>
#include <vector>

#include "buffer/os/sync.h"
#include "report/engine.h"

namespace tfmon {
namespace {

// Unbuffered, and without stdio, whose locks and buffers are the host's.
class StandardErrorSink : public spdlog::sinks::sink {
 public:
  StandardErrorSink() : was_open_(fstat(STDERR_FILENO, &at_start_) == 0) {}

  void log(const spdlog::details::log_msg& message) override {
    // A daemon closes the descriptor, and the number may then belong to a data file or a socket.
    struct stat now{};
    if (!was_open_ || fstat(STDERR_FILENO, &now) != 0 || now.st_dev != at_start_.st_dev ||
        now.st_ino != at_start_.st_ino) {
      return;
    }
    std::string line = "tfmon: ";
    if (message.level >= spdlog::level::warn) line += "warning: ";
    if (message.level <= spdlog::level::debug) line += "debug: " + std::to_string(getpid()) + ": ";
    line.append(message.payload.data(), message.payload.size());
    WriteWithoutSignals(line + '\n');
  }
  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

 private:
  // A closed pipe or a file-size limit would otherwise end the host.
  static void WriteWithoutSignals(const std::string& line) {
    const NoCancellation no_cancellation;
    sigset_t blocked;
    sigset_t before;
    sigset_t pending;
    sigemptyset(&blocked);
    for (const int number : {SIGPIPE, SIGXFSZ, SIGTTOU}) sigaddset(&blocked, number);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    sigpending(&pending);
    if (write(STDERR_FILENO, line.data(), line.size()) < 0 && (errno == EPIPE || errno == EFBIG)) {
      const int raised = errno == EPIPE ? SIGPIPE : SIGXFSZ;
      sigemptyset(&blocked);
      sigaddset(&blocked, raised);
      const timespec no_wait{};
      if (sigismember(&pending, raised) == 0) sigtimedwait(&blocked, nullptr, &no_wait);
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  struct stat at_start_{};
  bool was_open_;
};

struct Messages {
  spdlog::logger logger{"tfmon", std::make_shared<StandardErrorSink>()};
  bool is_holding = true;
  bool is_muted = false;
  // Only start-up adds to it, and only the first activity empties it.
  std::vector<std::pair<LogLevel, std::string>> held;
};

Messages* g_messages = nullptr;

}  // namespace

void OpenMessages(LogLevel level) {
  g_messages = new Messages;
  g_messages->logger.set_level(static_cast<spdlog::level::level_enum>(level));
}

void ReleaseMessages() {
  Store(g_messages->is_holding, false);
  Store(g_messages->is_muted, false);
  for (const auto& [level, text] : std::exchange(g_messages->held, {})) Say(level, text);
}

void MuteMessages() { Store(g_messages->is_muted, true); }

void HoldMessagesInChild() {
  g_messages->is_holding = true;
  g_messages->is_muted = false;
}

void SayDebug(std::initializer_list<std::string_view> words) {
  std::string text;
  for (const std::string_view word : words) text += word;
  g_messages->logger.log(spdlog::level::debug, spdlog::string_view_t(report::ForTerminal(text)));
}

void Say(LogLevel level, const std::string& text) {
  if (Load(g_messages->is_muted)) return;
  if (Load(g_messages->is_holding)) {
    g_messages->held.emplace_back(level, text);
  } else {
    g_messages->logger.log(static_cast<spdlog::level::level_enum>(level),
                           spdlog::string_view_t(text));
  }
}

}  // namespace tfmon
