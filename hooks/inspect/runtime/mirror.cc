#include "hooks/inspect/runtime/mirror.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "buffer/os/before_probe.h"

namespace tfmon::inspect {
namespace {

// Each copy can be a mapping of its own, of which the kernel allows about 65,000. This many also
// hold the largest model that is hashed.
constexpr size_t kMostLoadedPages = 20'000;

Mirror* g_mirror = nullptr;

uintptr_t Reserve(uint64_t wanted_address, size_t bytes, int more_flags = 0) {
  void* start =
      SystemMap(reinterpret_cast<void*>(static_cast<uintptr_t>(wanted_address)), bytes, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | more_flags, -1, 0);
  return start != MAP_FAILED ? reinterpret_cast<uintptr_t>(start) : 0;
}

}  // namespace

bool Mirror::CanMirror(const Target& target) {
  return sizeof(void*) == sizeof(uint64_t) && target.identity().word_bytes == sizeof(uint64_t) &&
         std::ranges::all_of(target.regions(), [](const TargetRegion& region) {
           return (region.range.begin | region.range.end) % PageBytes() == 0;
         });
}

Mirror::Mirror(const Target& target) : target_(target) {
  RangeSet ranges;
  for (const TargetRegion& region : target.regions()) {
    if (region.is_accessible) ranges.Append(region.range);
  }
  // No range may be placed elsewhere until all the others have their own places.
  for (const Range& range : ranges.All()) {
    const uintptr_t local = Reserve(range.begin, range.size());
    if (local != range.begin && local != 0)
      SystemUnmap(reinterpret_cast<void*>(local), range.size());
    (local == range.begin ? reservations_ : displaced_).push_back({range, local});
  }
  for (Reservation& displaced : displaced_) {
    displaced.local = Reserve(0, displaced.range.size());
    if (displaced.local == 0) _exit(kUnreadableStatus);
    reservations_.push_back(displaced);
  }
  std::ranges::sort(reservations_, {}, &Reservation::local);

  g_mirror = this;
  g_before_probe = [](uintptr_t address, size_t bytes) {
    g_mirror->Load({address, address + bytes});
  };
  struct sigaction action{};
  action.sa_sigaction = OnFault;
  action.sa_flags = SA_SIGINFO;
  for (const int signal : {SIGSEGV, SIGBUS}) sigaction(signal, &action, nullptr);
}

Mirror::~Mirror() {
  for (const int signal : {SIGSEGV, SIGBUS}) std::signal(signal, SIG_DFL);
  g_before_probe = nullptr;
  g_mirror = nullptr;
  for (const Reservation& one : reservations_)
    SystemUnmap(reinterpret_cast<void*>(one.local), one.range.size());
}

// The fault comes from a read of the target's memory, so the thread is not inside malloc.
void Mirror::OnFault(int /*signal*/, siginfo_t* fault, void* /*context*/) {
  const int saved_errno = errno;
  const uintptr_t page = reinterpret_cast<uintptr_t>(fault->si_addr) & -PageBytes();
  if (g_mirror->loaded_pages_.contains(page) || !g_mirror->Load({page, page + 1}))
    _exit(kUnreadableStatus);
  errno = saved_errno;
}

uintptr_t Mirror::ToLocal(uint64_t address) const {
  // A pointer can lie just past the end of what it points into.
  const auto found = std::partition_point(displaced_.begin(), displaced_.end(),
                                          [&](const auto& one) { return one.range.end < address; });
  const bool is_displaced = found != displaced_.end() && found->range.begin <= address;
  return is_displaced ? found->local + (address - found->range.begin) : address;
}

const Mirror::Reservation* Mirror::ReservationOf(AddressRange range) const {
  const auto after = std::ranges::upper_bound(reservations_, range.begin, {}, &Reservation::local);
  if (after == reservations_.begin() || range.end <= range.begin) return nullptr;
  const Reservation& found = *std::prev(after);
  return range.end - found.local <= found.range.end - found.range.begin ? &found : nullptr;
}

uint64_t Mirror::ToTarget(uintptr_t address) const {
  const Reservation* found = ReservationOf({address, address + 1});
  return found != nullptr ? found->range.begin + (address - found->local) : 0;
}

bool Mirror::Load(AddressRange range) {
  if (!Has(range) || range.size() / PageBytes() >= kMostLoadedPages) return false;
  if (loaded_pages_.size() + range.size() / PageBytes() >= kMostLoadedPages) Drop();
  for (uintptr_t page = range.begin & -PageBytes(); page < range.end; page += PageBytes()) {
    if (!loaded_pages_.contains(page) && !LoadPage(page)) return false;
  }
  return true;
}

bool Mirror::LoadPage(uintptr_t page) {
  const std::span words(reinterpret_cast<uintptr_t*>(page), PageBytes() / sizeof(uintptr_t));
  if (mprotect(words.data(), words.size_bytes(), PROT_READ | PROT_WRITE) != 0) return false;
  const uint64_t address = ToTarget(page);
  const bool is_of_file =
      target_.RegionAt(address)->IsFile() && !target_.resident().Contains(address);
  if (!target_.Read(address, std::as_writable_bytes(words))) {
    if (!is_of_file) {
      Reserve(page, PageBytes(), MAP_FIXED);
      return false;
    }
    has_missed_file_ = true;
  }
  if (!is_of_file && !displaced_.empty()) {
    for (uintptr_t& word : words) word = ToLocal(word);
  }
  loaded_pages_.insert(page);
  return true;
}

void Mirror::Drop() {
  for (const Reservation& one : reservations_) Reserve(one.local, one.range.size(), MAP_FIXED);
  loaded_pages_.clear();
}

}  // namespace tfmon::inspect
