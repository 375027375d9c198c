#include "hooks/stacks/unwinder.h"

#include <sys/mman.h>

#include <bit>

#include "buffer/os/scatter.h"
#include "buffer/os/sync.h"

namespace tfmon {
namespace {

using RuleWords = std::array<uint64_t, 2>;

// Threads share these without a lock. The check mixes the key with both words, so an entry that is
// torn, or is from before a library was unloaded, matches nothing.
struct CachedRule {
  uint64_t check;
  RuleWords words;
};

constexpr int kRuleSetBits = 10;
constinit std::array<std::array<CachedRule, 4>, 1 << kRuleSetBits> g_rules{};
constinit uint32_t g_rules_replaced = 0;

uint64_t CheckOf(uint64_t key, RuleWords words) { return key ^ words[0] ^ std::rotl(words[1], 17); }

uint64_t KeyOfRule(uintptr_t address, uint32_t generation) {
  return address + (generation + uint64_t{1}) * 0x9E3779B97F4A7C15;
}

// Removes a pointer's signature, and the mark of Thumb code.
uintptr_t PlainCodeAddress(uintptr_t address) {
#if defined(__aarch64__)
  // This is XPACLRI, which older processors skip.
  __asm__("mov x30, %0; hint 7; mov %0, x30" : "+r"(address) : : "x30");
#elif defined(__arm__)
  address &= ~uintptr_t{1};
#endif
  return address;
}

// Every walk starts in a few of tfmon's own functions. Their rules are kept, so the pages that
// reading them has made resident are given back. The tables end their read-only segment.
void ReleaseIfOwn(AddressRange table, AddressRange segment) {
  static constexpr char kOwnConstant = 1;
  if (!segment.Contains(&kOwnConstant)) return;
  const uintptr_t begin = RoundUpToPages(table.begin);
  const uintptr_t end = segment.end & -PageBytes();
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_DONTNEED);
}

}  // namespace

[[gnu::noinline]] UnwindRule Unwinder::ReadRuleAt(uintptr_t address) {
  // A search of the table through the kernel takes two dozen system calls, which a new stack would
  // pay for each of its frames inside one malloc.
  UnwindRule rule{};
  const auto read = [&](AddressRange table, AddressRange alive) {
    copier_.SetAlive(alive);
    rule = ReadUnwindRule(copier_, table, address);
    copier_.SetAlive({});
    ReleaseIfOwn(table, alive);
  };
  // An address in no object is not remembered, since a library may be loaded there.
  if (!objects_.WithUnwindTableAt(address, may_wait_, read)) return {};
  if (rule.cfa.base == FrameAddress::kNone && KernelCopier::WasRefused()) return rule;
  auto& set = g_rules[Scatter(address, kRuleSetBits)];
  size_t way = 0;
  while (way < set.size() && Load(set[way].check) != 0) ++way;
  if (way == set.size()) way = __atomic_fetch_add(&g_rules_replaced, 1, __ATOMIC_RELAXED) % way;
  const auto words = std::bit_cast<RuleWords>(rule);
  Store(set[way].words[0], words[0]);
  Store(set[way].words[1], words[1]);
  Store(set[way].check, CheckOf(KeyOfRule(address, generation_), words));
  return rule;
}

[[gnu::always_inline]] inline UnwindRule Unwinder::RuleAt(uintptr_t address) {
  const uint64_t key = KeyOfRule(address, generation_);
  for (const CachedRule& cached : g_rules[Scatter(address, kRuleSetBits)]) {
    const RuleWords words{Load(cached.words[0]), Load(cached.words[1])};
    if (Load(cached.check) == CheckOf(key, words)) [[likely]]
      return std::bit_cast<UnwindRule>(words);
  }
  return ReadRuleAt(address);
}

// Gives 0 for a word that cannot be read, which leads no further.
[[gnu::always_inline, gnu::no_sanitize_address]] inline uintptr_t Unwinder::LoadAt(
    FrameAddress address) {
  if (address.base > FrameAddress::kCfa) return 0;
  const uintptr_t place = registers_[address.base] + address.offset;
  if (!readable_.Contains(place)) [[unlikely]]
    return copier_.Read<uintptr_t>(place).value_or(0);
  uintptr_t word = 0;
  __builtin_memcpy(&word, reinterpret_cast<const void*>(place), sizeof word);
  return word;
}

[[gnu::no_sanitize_address]] bool Unwinder::Step() {
  // A return address can be the first of the next function, so the call before it is looked up.
  const UnwindRule rule = RuleAt(was_interrupted_ ? address_ : address_ - 1);
  if (rule.cfa.base > FrameAddress::kStack) return false;
  const uintptr_t cfa = registers_[FrameAddress::kCfa] =
      rule.cfa.is_indirect != 0 ? LoadAt(rule.cfa) : registers_[rule.cfa.base] + rule.cfa.offset;
  was_interrupted_ = rule.cfa.is_signal_frame != 0;
  // Only a signal's handler can have a stack of its own, below or above its caller's.
  if (cfa <= stack_pointer() && !was_interrupted_) return false;
  const uintptr_t address = PlainCodeAddress(LoadAt(rule.return_address));
  if (address == 0) return false;
  return_slot_ = registers_[rule.return_address.base] + rule.return_address.offset;
  const auto restored = [&](size_t index) {
    const FrameAddress saved = rule.frame_registers[index];
    return saved.base == FrameAddress::kUnchanged ? registers_[index] : LoadAt(saved);
  };
  registers_ = {restored(0), restored(1), cfa, cfa};
  address_ = address;
  return true;
}

}  // namespace tfmon
