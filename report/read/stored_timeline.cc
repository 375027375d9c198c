// Turns stored events into timeline events, one at a time.
#include <utility>
#include <vector>

#include "buffer/ledger/ledger.h"
#include "buffer/record/catalog.h"
#include "buffer/record/event_buffer.h"
#include "report/read/parts.h"
#include "report/read/read_facts.h"

namespace tfmon::report {
namespace {

class StoredTimeline : public Timeline {
 public:
  explicit StoredTimeline(const Snapshot& snapshot)
      : header_(snapshot.header),
        tables_(snapshot.source()),
        window_(tables_, header_),
        scale_(header_),
        owner_count_(snapshot.owners.size()) {
    accounts_.reserve(snapshot.accounts.size());
    for (const Account& account : snapshot.accounts) {
      accounts_.push_back({account.owner, account.kind == AccountKind::kTensor ? account.label : 0,
                           AllocatorOf(account.kind)});
    }
  }

  uint64_t Size() const override { return window_.Size(); }

  std::optional<TimelineEvent> At(uint64_t index) const override {
    const auto stored = window_.At(index);
    if (!stored || stored->type > EventType::kLevel) return std::nullopt;
    TimelineEvent event{.type = stored->type,
                        .nanoseconds = scale_.SinceStart(stored->begin_ticks),
                        .thread = stored->thread};
    if (!(IsSpan(event.type) ? ReadSpan(*stored, event) : ReadLevel(*stored, event)))
      return std::nullopt;
    return event;
  }

  std::array<int64_t, kAllocatorCount> StartingLiveBytes() const override {
    std::array<int64_t, kAllocatorCount> live{};
    const bool has_first_event = header_.when_full != WhenFull::kOverwrite || window_.Lost() == 0;
    if (has_first_event && header_.forked_from == 0) return live;
    // An allocator with no event left has not changed much since the window began.
    std::array<bool, kAllocatorCount> is_found{};
    for (size_t allocator = 0; allocator < kAllocatorCount; ++allocator) {
      live[allocator] = header_.totals.by_allocator[allocator].live_bytes;
    }
    size_t missing = kAllocatorCount;
    for (uint64_t index = 0; index < Size() && missing != 0; ++index) {
      const auto event = At(index);
      if (!event || IsSpan(event->type)) continue;
      const auto allocator = static_cast<size_t>(event->allocator);
      if (std::exchange(is_found[allocator], true)) continue;
      live[allocator] = event->live_bytes +
                        (event->type == EventType::kAllocation ? -event->bytes : event->bytes);
      --missing;
    }
    return live;
  }

 private:
  struct AccountInfo {
    OwnerId owner;
    BlobId tensor_name;
    std::optional<Allocator> allocator;
  };

  std::string_view Name(BlobId blob) const {
    return tables_.Blob(blob).substr(0, Catalog::kMaxNameBytes);
  }

  bool ReadSpan(const Event& stored, TimelineEvent& event) const {
    if (stored.type == EventType::kGeneral) {
      event.owner = kRuntimeOwner;
      event.tag = Name(stored.subject);
    } else {
      event.owner = stored.subject;
    }
    if (stored.value >= 0) event.duration_nanoseconds = scale_.Nanoseconds(stored.value);
    if (CarriesUsage(stored.type)) {
      event.end_usage = window_.Usage(stored.usage[1]);
    }
    return event.owner < owner_count_;
  }

  bool ReadLevel(const Event& stored, TimelineEvent& event) const {
    event.live_bytes = stored.value;
    if (stored.type == EventType::kLevel) {
      event.allocator = static_cast<Allocator>(stored.metadata1);
      event.ends_gap = stored.metadata2 != 0;
      return static_cast<uint64_t>(stored.metadata1) < kAllocatorCount;
    }
    if (stored.subject >= accounts_.size()) return false;
    const AccountInfo& account = accounts_[stored.subject];
    event.owner = account.owner;
    event.allocator = account.allocator.value_or(Allocator::kHeap);
    event.address = stored.metadata1;
    event.bytes = stored.metadata2;
    event.tensor_name = Name(account.tensor_name);
    event.shape = Unpack(stored.shape);
    return account.allocator.has_value();
  }

  Header header_;
  Tables tables_;
  EventWindow window_;
  TimeScale scale_;
  size_t owner_count_;
  std::vector<AccountInfo> accounts_;
};

}  // namespace

std::unique_ptr<Timeline> MakeTimeline(const Snapshot& snapshot) {
  return std::make_unique<StoredTimeline>(snapshot);
}

}  // namespace tfmon::report
