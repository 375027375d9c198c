#include "buffer/os/kernel_copier.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "buffer/os/before_probe.h"
#include "buffer/os/sync.h"

namespace tfmon {
namespace {

// A window is aligned to this, so it lies in the pages of the bytes that were asked for.
constexpr uintptr_t kWindowAlignment = 512;
// Every pipe has room for this much, and takes it whole or not at all.
constexpr size_t kPipeBytes = 4096;

constinit bool g_was_pipe_refused = false;

}  // namespace

// The calls are raw, since the C library's are cancellation points.
KernelCopier::~KernelCopier() {
  for (const int end : pipe_) {
    if (end >= 0) syscall(SYS_close, end);
  }
}

bool KernelCopier::WasRefused() { return Load(g_was_pipe_refused); }

bool KernelCopier::Open() {
  if (pipe_[0] >= 0 || syscall(SYS_pipe2, pipe_.data(), O_CLOEXEC | O_NONBLOCK) == 0) return true;
  Store(g_was_pipe_refused, true);
  return false;
}

bool KernelCopier::Fill(uintptr_t address, size_t bytes) {
  window_ = {};
  const AddressRange wanted{address & -kWindowAlignment,
                            (address + bytes + kWindowAlignment - 1) & -kWindowAlignment};
  if (bytes == 0 || bytes > kMostBytes || address < PageBytes() || wanted.end <= address || !Open())
    return false;
  if (capacity_ < wanted.size()) {
    buffer_.reset(new (std::nothrow) char[wanted.size()]);
    capacity_ = buffer_ != nullptr ? wanted.size() : 0;
    if (buffer_ == nullptr) return false;
  }
  if (g_before_probe != nullptr) g_before_probe(wanted.begin, wanted.size());
  for (size_t done = 0; done < wanted.size();) {
    const long written = syscall(SYS_write, pipe_[1], wanted.begin + done,
                                 std::min(wanted.size() - done, kPipeBytes));
    if (written <= 0 || syscall(SYS_read, pipe_[0], &buffer_[done], written) != written)
      return false;
    done += written;
  }
  window_ = wanted;
  return true;
}

std::string KernelCopier::ReadText(const char* guess, size_t most_bytes) {
  std::string text;
  for (auto next = reinterpret_cast<uintptr_t>(guess); text.size() < most_bytes;) {
    const size_t bytes =
        std::min<size_t>(kWindowAlignment - next % kWindowAlignment, most_bytes - text.size());
    const char* copy = View(next, bytes);
    if (copy == nullptr) return {};
    const size_t length = strnlen(copy, bytes);
    text.append(copy, length);
    if (length < bytes) break;
    next += bytes;
  }
  return text;
}

}  // namespace tfmon
