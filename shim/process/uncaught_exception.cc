// Takes the place of libstdc++'s last words on an uncaught exception, in the library's private copy
// alone. That version names the exception's type, and so brings a demangler of 45 kB into every
// host.
#include <unistd.h>

#include <cstdlib>
#include <exception>
#include <string_view>

// NOLINTNEXTLINE(bugprone-reserved-identifier): libstdc++ calls it by this name.
void __gnu_cxx::__verbose_terminate_handler() {
  constexpr std::string_view kMessage = "tfmon: an exception in libtfmon.so was not caught\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  std::abort();
}
