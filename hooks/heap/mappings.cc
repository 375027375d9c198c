#include "hooks/heap/mappings.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <string_view>

#include "hooks/heap/allocations.h"
#include "hooks/heap/call_stacks.h"
#include "hooks/heap/deferred_mappings.h"
#include "hooks/heap/huge_blocks.h"
#include "hooks/heap/scopes.h"

namespace tfmon {
namespace {

AddressRange PagesOf(void* address, size_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  return {begin, begin + RoundUpToPages(bytes)};
}

constinit DeferredMappings g_deferred{};

void Charge(AccountId account, const Change& change) {
  if (account == 0) return;
  const Lock lock(g_recorder.ledger);
  Transaction(g_recorder.storage).Apply(account, change);
  g_recorder.histories.OnChange();
}

// Returns the part that began the range.
Mapping Forget(AddressRange range, bool may_be_replacing) {
  Mapping first;
  Mapping part;
  for (bool is_last_part = false; g_monitor.mappings.RemoveFirstPart(range, part, is_last_part);) {
    Charge(part.account, {.frees = is_last_part ? 1U : 0U,
                          .freed_bytes = static_cast<int64_t>(part.range.size())});
    if (may_be_replacing && part.account == 0 && part.use != MappingUse::kAllocator)
      g_recorder.histories.AddReplaced(part.range.size());
    if (part.range.begin == range.begin) first = part;
  }
  return first;
}

// Returns what was there: MAP_FIXED replaces it, and the C library unmaps without telling.
Mapping Apply(const MappingCall& call, bool is_deferred, const MappedFile& file = {}) {
  const Mapping before = Forget(call.range, call.may_be_replacing);
  if (call.is_unmap) return before;
  const AccountKind kind =
      call.use == MappingUse::kFile ? AccountKind::kFileMapping : AccountKind::kAnonymousMapping;
  AccountId account = call.payer ? g_recorder.catalog.FindAccount(*call.payer, kind) : 0;
  if (account != 0 && !is_deferred)
    account = AccountOfMapping(g_thread, {account, call.range.size(), call.caller, true});
  if (HasRoomFor(sizeof(Mapping)) &&
      g_monitor.mappings.Add({call.range, account, call.use, file})) {
    Charge(account, Change::Allocation(static_cast<int64_t>(call.range.size()), false));
    if (call.range.size() >= kHugeBytes && call.use == MappingUse::kAnonymous &&
        IsSite(g_recorder.storage.account(account).kind))
      NoteHugeBlock(reinterpret_cast<void*>(call.range.begin), {account, call.range.size()});
  } else {
    g_recorder.storage.Note(Limitation::kMappingsFull);
  }
  return before;
}

void TakeDeferred() {
  while (const std::optional<MappingCall> call = g_deferred.Take()) Apply(*call, true);
}

// A fork holds the table while it waits for malloc's locks, one of which a signal handler's thread
// may hold. So the wait has an end.
bool LockTable() {
  auto& mutex = g_monitor.mappings.mutex();
  if (mutex.try_lock()) return true;
  timespec deadline{};
  clock_gettime(CLOCK_REALTIME, &deadline);
  ++deadline.tv_sec;
  return mutex.try_lock_until(deadline);
}

Mapping ApplyOrDefer(ThreadState& thread, const MappingCall& call, const MappedFile& file = {}) {
  if (!IsRecording()) return {};
  const bool may_lock = !IsInsideTfmon(thread);
  const InsideTfmon inside(thread, InsideTfmon::kLeavesScopes);
  if (!may_lock || !LockTable()) {
    if (!g_deferred.Push(call)) g_recorder.storage.Note(Limitation::kMappingsFull);
    return {};
  }
  const std::unique_lock lock(g_monitor.mappings.mutex(), std::adopt_lock);
  TakeDeferred();
  return Apply(call, false, file);
}

// Gives an unknown file for all but a regular one.
MappedFile DescribeFile(void* address, const MapArguments& arguments) {
  struct stat64 status{};
  if (fstat64(arguments.file, &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return {FileVersion::Of(status),
          static_cast<uintptr_t>(reinterpret_cast<uintptr_t>(address) - arguments.offset),
          (arguments.protection & PROT_WRITE) != 0, arguments.file};
}

bool IsModelFile(int file) {
  const NoCancellation no_cancellation;
  std::array<char, 8> head{};
  return pread64(file, head.data(), head.size(), 0) == std::ssize(head) &&
         std::string_view(head.data() + 4, 4) == "TFL3";
}

MappingUse UseOf(const ThreadState& thread, int flags, const Call& call) {
  if (thread.is_loading_allocator) return MappingUse::kAllocator;
  if ((flags & MAP_ANONYMOUS) == 0) return MappingUse::kFile;
  if (g_monitor.allocator_code.Contains(call.site)) return MappingUse::kAllocator;
  return (flags & (MAP_STACK | MAP_GROWSDOWN)) != 0 ? MappingUse::kStack : MappingUse::kAnonymous;
}

template <class... Arguments>
void TellListener(void (*call)(Arguments...), Arguments... arguments) {
  if (!HasStarted() || IsInsideTfmon(g_thread)) return;
  const InsideTfmon inside(g_thread, InsideTfmon::kLeavesScopes);
  call(arguments...);
}

}  // namespace

void OnMapped(void* address, const MapArguments& arguments, Call call) {
  const auto [bytes, protection, flags, file, offset] = arguments;
  ThreadState& thread = g_thread;
  MappingCall mapped{.range = PagesOf(address, bytes), .use = UseOf(thread, flags, call)};
  if (mapped.use != MappingUse::kAllocator && HasStarted() && !IsPaused(thread)) {
    mapped.payer = PayerAt(thread, call);
  }
  if ((flags & MAP_SHARED) == 0) mapped.caller = call.site;
  MappedFile described;
  if (mapped.use == MappingUse::kFile && HasStarted() && !IsInsideTfmon(thread)) {
    const InsideTfmon inside(thread, InsideTfmon::kLeavesScopes);
    described = DescribeFile(address, arguments);
    // A helper process that loads a model deserves a log, even if no op can be seen in it.
    if (mapped.payer && described.version.IsKnown() && !Load(g_monitor.is_active) &&
        IsModelFile(file))
      NoteActivity();
  }
  ApplyOrDefer(thread, mapped, described);
  if ((flags & MAP_SHARED) != 0 && (protection & PROT_WRITE) != 0)
    TellListener(g_monitor.listener.on_shared_mapping, bytes,
                 mapped.use == MappingUse::kFile ? file : -1);
  if (mapped.use == MappingUse::kAnonymous)
    TellListener(g_monitor.listener.on_mapping_change, bytes);
}

Mapping OnUnmapping(void* address, size_t bytes) {
  const Mapping before = ApplyOrDefer(g_thread, {.range = PagesOf(address, bytes),
                                                 .is_unmap = true,
                                                 .may_be_replacing = MayBeReplacing(g_thread)});
  if (before.range.size() != 0 && before.use == MappingUse::kAnonymous)
    TellListener(g_monitor.listener.on_mapping_change, bytes);
  return before;
}

void OnRemapped(void* address, size_t bytes, const Mapping& before) {
  if (before.range.size() == 0) return;
  MappingCall mapped{.range = PagesOf(address, bytes), .use = before.use};
  if (before.account != 0) mapped.payer = g_recorder.storage.account(before.account).owner;
  // A weight cache is mapped before any delegate exists, and grows as each packs into it.
  if (const Scope* scope = Innermost(g_thread); mapped.payer && scope != nullptr &&
                                                scope->kind == ScopeKind::kNodeInit &&
                                                scope->owner->kind == OwnerKind::kDelegate) {
    mapped.payer = scope->id;
  }
  ApplyOrDefer(g_thread, mapped);
}

void ApplyDeferredMappings() {
  const Lock lock(g_monitor.mappings.mutex());
  TakeDeferred();
}

}  // namespace tfmon
