#include "shim/process/privileges.h"

#include <unistd.h>

#include <optional>

#include "hooks/heap/thread_state.h"
#include "shim/alloc/next_symbol.h"
#include "shim/output/results.h"

namespace tfmon {
namespace {

int (*g_setuid)(uid_t) = nullptr;
int (*g_seteuid)(uid_t) = nullptr;
int (*g_setreuid)(uid_t, uid_t) = nullptr;
int (*g_setresuid)(uid_t, uid_t, uid_t) = nullptr;
int (*g_chroot)(const char*) = nullptr;

constexpr auto kUnchanged = static_cast<uid_t>(-1);

// `user` is the effective one to come. Without it, the root changes.
template <class... Arguments>
int Drop(std::optional<uid_t> user, int (*&next)(Arguments...), Arguments... arguments) {
  if (Load(next) == nullptr) FindNextPrivilegeFunctions();
  // After vfork or a raw clone, the capture is another process's.
  if (HasStarted() && g_recorder.header().pid == static_cast<uint32_t>(getpid()) &&
      !IsInsideTfmon(g_thread) && user != kUnchanged && user != 0 && user != geteuid()) {
    const InsideTfmon inside(g_thread);
    PrepareToLoseAccess(user);
  }
  return Load(next)(arguments...);
}

}  // namespace

void FindNextPrivilegeFunctions() {
  FindNext(g_setuid, "setuid");
  FindNext(g_seteuid, "seteuid");
  FindNext(g_setreuid, "setreuid");
  FindNext(g_setresuid, "setresuid");
  FindNext(g_chroot, "chroot");
}

}  // namespace tfmon

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names.
extern "C" {

TFMON_EXPORT int setuid(uid_t user) noexcept { return tfmon::Drop(user, tfmon::g_setuid, user); }
TFMON_EXPORT int seteuid(uid_t user) noexcept { return tfmon::Drop(user, tfmon::g_seteuid, user); }
TFMON_EXPORT int setreuid(uid_t real, uid_t effective) noexcept {
  return tfmon::Drop(effective, tfmon::g_setreuid, real, effective);
}
TFMON_EXPORT int setresuid(uid_t real, uid_t effective, uid_t saved) noexcept {
  return tfmon::Drop(effective, tfmon::g_setresuid, real, effective, saved);
}
TFMON_EXPORT int chroot(const char* path) noexcept {
  return tfmon::Drop(std::nullopt, tfmon::g_chroot, path);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
