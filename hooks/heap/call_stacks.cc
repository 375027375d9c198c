#include "hooks/heap/call_stacks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <span>
#include <vector>

#include "buffer/format/python_frame.h"
#include "buffer/os/scatter.h"
#include "hooks/heap/scopes.h"
#include "hooks/stacks/cpython.h"
#include "hooks/stacks/unwinder.h"

namespace tfmon {

// The Python frames that called the thread's present invoke. They hold still until it returns, so
// they are read once for each invoke and not for each block: finding a line is slow.
class PythonCaller {
 public:
  // It changes when the frames do. 0 unless they have been noted during this invoke.
  uint32_t StampOf(const ThreadState& thread) const {
    const Scope* invoke = OutermostInvoke(thread);
    return invoke != nullptr && invoke->serial == invoke_ ? stamp_ : 0;
  }

  // Returns their stamp, or 0 if they can change, as those of an op's callback do.
  uint32_t Note(const ThreadState& thread, std::span<const CPython::Frame> frames) {
    const Scope* invoke = OutermostInvoke(thread);
    if (invoke == nullptr || frames.front().height <= invoke->stack_limit ||
        frames.front().height == UINTPTR_MAX) {
      return 0;
    }
    const auto is_same = [](const CPython::Frame& a, const CPython::Frame& b) {
      return a.entry == b.entry;
    };
    if (!std::equal(frames.begin(), frames.end(), frames_.begin(), frames_.end(), is_same)) {
      ++stamp_;
      users_line_ = 0;
    }
    frames_.assign(frames.begin(), frames.end());
    invoke_ = invoke->serial;
    invoke_height_ = invoke->stack_limit;
    return stamp_;
  }

  // Those that were noted last.
  std::span<const CPython::Frame> frames() const { return frames_; }
  uintptr_t invoke_height() const { return invoke_height_; }

  // Keeps the user's line among the noted frames. It is 0 whenever they have changed.
  uint64_t& users_line() { return users_line_; }

 private:
  // Only while an op runs: after a cancel the invoke's scope is open, but Python has gone on.
  static const Scope* OutermostInvoke(const ThreadState& thread) {
    const Scope* invoke = nullptr;
    for (const Scope& scope : std::span(thread.scopes, thread.depth)) {
      if (invoke != nullptr && scope.kind == ScopeKind::kKernel) return invoke;
      if (invoke == nullptr && scope.kind == ScopeKind::kGraph) invoke = &scope;
    }
    return nullptr;
  }

  uint32_t invoke_ = 0;  // Its serial number.
  uintptr_t invoke_height_ = 0;
  uint32_t stamp_ = 0;
  uint64_t users_line_ = 0;
  std::vector<CPython::Frame> frames_;
};

namespace {

constexpr size_t kMaxPythonFrames = 64;

// The host's return addresses on the thread's stack, innermost first.
struct Walk {
  static constexpr size_t kMaxFrames = 48;

  size_t count = 0;
  uint64_t hash = 0;  // Of the addresses.
  std::array<uint64_t, kMaxFrames> addresses;
  std::array<uintptr_t, kMaxFrames> stack_pointers;
};

// `skips_libc` leaves out the C library's innermost frames, and the loader's. The walk ends before
// any frame in `last_code`.
[[gnu::flatten]] void WalkStack(Walk& walk, bool may_wait, bool skips_libc = false,
                                AddressRange last_code = {}) {
  Unwinder unwinder(g_monitor.objects, g_thread.own_stack, may_wait);
  while (walk.count < Walk::kMaxFrames && unwinder.Step()) {
    const uintptr_t address = unwinder.address();
    if (g_monitor.own_code.Contains(address) ||
        (skips_libc && walk.count == 0 &&
         (g_monitor.libc_code.Contains(address) || g_monitor.loader_code.Contains(address)))) {
      continue;
    }
    if (last_code.Contains(address)) return;
    walk.hash = std::rotl((walk.hash ^ address) * 0x9E3779B97F4A7C15, 29);
    walk.stack_pointers[walk.count] = unwinder.stack_pointer();
    walk.addresses[walk.count++] = address;
  }
}

// False if the table of objects was busy, and the thread may not wait.
bool RecordModules(std::span<const uint64_t> addresses, bool may_wait) {
  return g_monitor.objects.TryForEach(may_wait, [&](KnownObject& object) {
    if (object.is_in_capture ||
        std::none_of(addresses.begin(), addresses.end(), [&](uint64_t address) {
          return object.image.extent().Contains(address - 1);
        })) {
      return;
    }
    object.is_in_capture = true;
    g_recorder.storage.Append<Table::kModules>(
        {.begin = object.image.extent().begin,
         .end = object.image.extent().end,
         .load_bias = object.image.bias(),
         .path = g_recorder.catalog.InternName(object.path),
         .build_id = g_recorder.catalog.Intern(object.build_id)});
  });
}

std::string_view BytesOfStack(std::span<const uint64_t> entries) {
  return {reinterpret_cast<const char*>(entries.data()), entries.size_bytes()};
}

// 0 if it could not be recorded.
BlobId RecordEntries(std::span<const uint64_t> entries, bool may_wait) {
  if (!may_wait && !RecordModules(entries, false)) return 0;
  const uint64_t blobs_before = g_recorder.storage.Count(Table::kBlobs);
  const BlobId stack = g_recorder.catalog.Intern(BytesOfStack(entries));
  if (may_wait && stack >= blobs_before && !std::ranges::all_of(entries, PythonFrame::IsOne))
    RecordModules(entries, true);
  return stack;
}

BlobId RecordNativeStack(const Walk& walk, bool may_wait) {
  return RecordEntries(std::span(walk.addresses).first(walk.count), may_wait);
}

using StackEntries = std::array<uint64_t, Walk::kMaxFrames + kMaxPythonFrames>;

// Python's functions take the place of the interpreter's frames, but for those that allocate.
std::span<const uint64_t> JoinFrames(const Walk& walk, std::span<const CPython::Frame> frames,
                                     AddressRange interpreter, StackEntries& entries) {
  size_t count = 0;
  auto next = frames.begin();
  bool is_allocating = true;
  for (size_t index = 0; index < walk.count; ++index) {
    const uint64_t address = walk.addresses[index];
    const uintptr_t top = index + 1 < walk.count ? walk.stack_pointers[index + 1] : 0;
    const bool is_evaluator = next != frames.end() && next->height < top;
    for (; next != frames.end() && next->height < top; ++next) entries[count++] = next->entry;
    const bool is_interpreters = interpreter.Contains(address);
    is_allocating = is_allocating && is_interpreters && !is_evaluator;
    if (is_allocating || !(is_interpreters || is_evaluator)) entries[count++] = address;
  }
  for (; next != frames.end(); ++next) entries[count++] = next->entry;
  return std::span(entries).first(count);
}

[[gnu::noinline]] BlobId RecordWithFrames(const Walk& walk, std::span<const CPython::Frame> frames,
                                          bool may_wait) {
  StackEntries entries;
  return RecordEntries(JoinFrames(walk, frames, g_cpython.own_code(), entries), may_wait);
}

// None if the thread is not running Python.
template <class OnFrames>
[[gnu::noinline]] std::optional<BlobId> RecordWithPython(const Walk& walk, bool may_wait,
                                                         OnFrames on_frames) {
  std::array<CPython::Frame, kMaxPythonFrames> room;
  const std::span<const CPython::Frame> frames = g_cpython.ReadFrames(room);
  if (frames.empty()) return std::nullopt;
  on_frames(frames);
  return RecordWithFrames(walk, frames, may_wait);
}

// How much of a stack a sample gets.
struct StackDetail {
  bool has_python_frames = true;
  // Unwinding makes a library's tables resident, and a line of Python says most without it.
  bool is_unwound_in_python = true;
  bool skips_libc = false;
};

// The native frames end at the interpreter.
template <class Use>
[[gnu::noinline]] auto WithStackInPython(const NewBlock& block, StackDetail detail, Walk& walk,
                                         Use use) {
  std::array<CPython::Frame, kMaxPythonFrames> room;
  std::span<const CPython::Frame> frames;
  if (detail.has_python_frames) frames = g_cpython.ReadFramesForSample(room);
  const AddressRange interpreter = g_cpython.own_code();
  const auto caller = reinterpret_cast<uintptr_t>(block.caller);
  const bool is_interpreters = interpreter.Contains(caller);
  // A program that only embeds Python has threads of its own, which nothing else would place.
  const bool is_embedders =
      frames.empty() && !std::string_view(program_invocation_short_name).starts_with("python");
  if (!is_interpreters && (is_embedders || detail.is_unwound_in_python)) {
    WalkStack(walk, !block.holds_mappings, detail.skips_libc, interpreter);
  } else if (caller != 0 && (!is_interpreters || frames.empty())) {
    walk.addresses[walk.count++] = caller;
  }
  StackEntries entries;
  return use(JoinFrames(walk, frames, interpreter, entries));
}

// Gives `use` the entries of the thread's stack.
template <class Use>
auto WithSampledStack(const NewBlock& block, StackDetail detail, Use use) {
  Walk walk;
  if (g_cpython.IsFound()) return WithStackInPython(block, detail, walk, use);
  WalkStack(walk, !block.holds_mappings, detail.skips_libc);
  return use(std::span<const uint64_t>(walk.addresses).first(walk.count));
}

// Sampled sites take 256 bytes and a stack each. Half of them are kept for large blocks and for
// accounts that grow, so that a long run's passing blocks cannot use them up.
constexpr uint32_t kMostSampledAccounts = 8192;
constinit uint32_t g_sampled_accounts = 0;

AccountId FindSampledSite(const NewBlock& block, std::span<const uint64_t> entries,
                          Sampling sampling, bool is_preferred) {
  Catalog& catalog = g_recorder.catalog;
  const bool may_add = Load(g_sampled_accounts) < kMostSampledAccounts / (is_preferred ? 1 : 2);
  const BlobId stack = may_add ? RecordEntries(entries, !block.holds_mappings)
                               : catalog.FindBlob(BytesOfStack(entries));
  const uint64_t accounts_before = g_recorder.storage.Count(Table::kAccounts);
  const AccountId site =
      stack != 0 ? catalog.FindSite(block.parent, stack, sampling, may_add) : block.parent;
  if (site >= accounts_before) __atomic_fetch_add(&g_sampled_accounts, 1, __ATOMIC_RELAXED);
  if (site == block.parent && !may_add) {
    if (Fact* fact = catalog.FindFact(FactKey::kSitesFull)) fact->value.Set(1);
  }
  return site;
}

struct LatestSample {
  AccountId parent = 0;
  const void* caller = nullptr;
  uint64_t calls = 0;  // Of the op that was running.

  bool operator==(const LatestSample&) const = default;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local LatestSample g_latest_sample;
[[gnu::tls_model("initial-exec")]] constinit thread_local AccountId g_latest_site = 0;

// CPython cuts its small objects from mappings of one size. The line that needs a new one is seldom
// the line whose objects filled the last, so they get no stack.
bool IsPythonsPool(const NewBlock& mapping) {
  constexpr uint64_t kPoolBytes = sizeof(void*) == 8 ? 1 << 20 : 256 << 10;
  // A build for huge pages has pools of twice the size.
  return (mapping.bytes == kPoolBytes || mapping.bytes == 2 * kPoolBytes) && g_cpython.IsFound() &&
         g_cpython.extent().Contains(mapping.caller);
}

// Without the GIL each frame takes system calls to read, so this spares a stack that has lost its
// place in the cache. An op's callback has frames of its own, below code of the interpreter's.
bool HasOnlyNotedFrames(const Walk& walk, const ThreadState& thread, const PythonCaller& caller) {
  if (caller.StampOf(thread) == 0) return false;
  const AddressRange interpreter = g_cpython.extent();
  for (size_t index = 0; index < walk.count; ++index) {
    if (walk.stack_pointers[index] > caller.invoke_height()) return true;
    if (interpreter.Contains(walk.addresses[index])) return false;
  }
  return false;
}

AccountId SiteOf(OwnerId owner, BlobId stack) {
  const AccountId heap = g_recorder.catalog.HeapAccount(owner);
  return stack != 0 ? g_recorder.catalog.FindSite(heap, stack, Sampling::kAsked) : heap;
}

}  // namespace

struct StackCaches {
  // What the thread knows of one native stack.
  struct KnownStack {
    uint64_t hash = 0;
    BlobId stack = 0;  // 0: not recorded yet.
    OwnerId owner = 0;
    AccountId account = 0;      // That owner's, or 0.
    uint32_t python_stamp = 0;  // See PythonCaller. 0: `stack` has no Python in it.
  };

  static StackCaches* Of(ThreadState& thread) {
    if (thread.has_ended || Load(g_monitor.is_short_of_memory)) return nullptr;
    if (thread.stack_caches == nullptr) thread.stack_caches = new StackCaches;
    return thread.stack_caches;
  }

  std::array<KnownStack, 1024> native;  // By hash. A new stack takes the place of an old one.
  PythonCaller python;
};

uint64_t UsersPythonLine(ThreadState& thread) {
  if (!g_cpython.IsFound()) return 0;
  StackCaches* caches = thread.open_invokes != 0 ? StackCaches::Of(thread) : nullptr;
  if (caches == nullptr) return g_cpython.ReadUsersFrame();
  if (caches->python.StampOf(thread) == 0) {
    std::array<CPython::Frame, kMaxPythonFrames> room;
    const std::span<const CPython::Frame> frames = g_cpython.ReadFrames(room);
    if (frames.empty()) return 0;
    if (caches->python.Note(thread, frames) == 0) return g_cpython.ReadUsersFrame();
  }
  uint64_t& line = caches->python.users_line();
  return line != 0 ? line : line = g_cpython.ReadUsersFrame();
}

AccountId AccountOfCallSite(ThreadState& thread, OwnerId owner) {
  StackCaches* caches = StackCaches::Of(thread);
  if (caches == nullptr) return g_recorder.catalog.HeapAccount(owner);
  Walk walk;
  WalkStack(walk, true);
  StackCaches::KnownStack& known = caches->native[walk.hash % caches->native.size()];
  if (known.hash != walk.hash) known = {.hash = walk.hash};
  // One native stack runs any number of Python's.
  const bool is_current = known.python_stamp != 0
                              ? known.python_stamp == caches->python.StampOf(thread)
                              : !g_cpython.IsFound();
  if (!is_current && HasOnlyNotedFrames(walk, thread, caches->python)) {
    known = {.hash = walk.hash,
             .stack = RecordWithFrames(walk, caches->python.frames(), true),
             .python_stamp = caches->python.StampOf(thread)};
  } else if (!is_current) {
    uint32_t stamp = 0;
    const std::optional<BlobId> stack =
        RecordWithPython(walk, true, [&](std::span<const CPython::Frame> frames) {
          stamp = caches->python.Note(thread, frames);
        });
    if (stack && stamp == 0) return SiteOf(owner, *stack);
    if (stamp != known.python_stamp)
      known = {.hash = walk.hash, .stack = stack.value_or(0), .python_stamp = stamp};
  }
  if (known.stack == 0 && known.python_stamp == 0) known.stack = RecordNativeStack(walk, true);
  if (known.account == 0 || known.owner != owner) {
    known.owner = owner;
    known.account = SiteOf(owner, known.stack);
  }
  return known.account;
}

AccountId AccountOfSample(ThreadState& thread, const NewBlock& block, Sampling sampling) {
  constexpr uint64_t kLeastUnwoundBytes = 16 << 20;
  if (Load(g_monitor.is_short_of_memory)) return block.parent;
  const Storage& storage = g_recorder.storage;
  const bool is_growing = Load(storage.account(block.parent).site.is_growing) != 0;
  const bool is_in_full =
      is_growing || (block.bytes >= kLeastUnwoundBytes && !block.holds_mappings);
  // An invoke has released the GIL, without which each of Python's frames takes system calls.
  const StackDetail detail{.has_python_frames = is_in_full || thread.open_invokes == 0,
                           .is_unwound_in_python = is_in_full};
  // Python's frames hold still during one call of an op, such as an init that packs many weights.
  const Scope* scope = Innermost(thread);
  const bool may_repeat = !is_in_full && scope != nullptr && scope->owner->model != kNoModel &&
                          block.caller != nullptr && g_cpython.IsFound() &&
                          sampling == Sampling::kLarge;
  const LatestSample now{block.parent, may_repeat ? block.caller : nullptr,
                         may_repeat ? Load(scope->owner->calls) : 0};
  if (may_repeat && now == g_latest_sample) return g_latest_site;
  const AccountId id = WithSampledStack(block, detail, [&](std::span<const uint64_t> entries) {
    return FindSampledSite(block, entries, sampling, is_growing || sampling == Sampling::kLarge);
  });
  g_latest_sample = now;
  g_latest_site = id;
  if (id == block.parent) return id;
  Account& account = storage.account(id);
  const uint64_t bit = uint64_t{1} << Scatter(account.label, 6);
  if ((thread.sampled_stacks & bit) == 0)
    __atomic_fetch_add(&account.site.threads, 1, __ATOMIC_RELAXED);
  thread.sampled_stacks |= bit;
  return id;
}

AccountId AccountOfMapping(ThreadState& thread, const NewBlock& mapping) {
  const std::optional<Sampling> sampling = g_recorder.sampler.Draw(
      thread.recorder.sampling(), g_recorder.storage, mapping.parent, mapping.bytes);
  if (!sampling) return mapping.parent;
  return IsPythonsPool(mapping) ? g_recorder.catalog.FindSite(mapping.parent, 0, *sampling)
                                : AccountOfSample(thread, mapping, *sampling);
}

// The threads' stacks have one account, which gets the latest of ever rarer call stacks.
AccountId AccountOfThreadStack(AccountId parent, size_t stack_bytes) {
  const AccountId id = g_recorder.catalog.FindThreadStacks(parent, stack_bytes);
  Account& account = g_recorder.storage.account(id);
  if (id == parent || !g_recorder.sampler.IsOn() || Load(account.site.is_growing) == 0 ||
      Load(g_monitor.is_short_of_memory) ||
      (Load(account.label) != 0 && !std::has_single_bit(Load(account.counters.allocations))))
    return id;
  const auto record = [](std::span<const uint64_t> entries) {
    return RecordEntries(entries, true);
  };
  if (const BlobId stack =
          WithSampledStack({id, stack_bytes, nullptr}, {.skips_libc = true}, record))
    Store(account.label, stack);
  return id;
}

void ReleaseStackCache(ThreadState& thread) {
  delete thread.stack_caches;
  thread.stack_caches = nullptr;
}

}  // namespace tfmon
