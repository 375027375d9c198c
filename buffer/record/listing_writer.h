// Rewrites one listing of a capture. All writers of listings share one lock.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "buffer/file/storage.h"

namespace tfmon {

class ListingWriter {
 public:
  // `edition` needs no `first` or `count`. If the capture is full, the listing stays as it was.
  template <Table kTable>
  void Write(Storage& storage, OwnerId owner, ListingKind kind,
             std::span<const ItemOf<kTable>> items, Edition edition = {}) {
    if (listing_ == nullptr) {
      const int64_t index =
          items.empty() ? -1 : storage.Append<Table::kListings>({.owner = owner, .kind = kind});
      if (index < 0) return;
      listing_ = &storage.At<Table::kListings>(index);
    }
    edition.first = listing_->Current().first;
    edition.count = items.size();
    if (IsCurrent<kTable>(storage, items, edition)) return;
    const size_t spare = (listing_->sequence + 1) % 2;
    edition.first = listing_->editions[spare].first;
    if (items.size() > capacities_[spare]) {
      const size_t capacity = std::max(items.size(), 2 * capacities_[spare]);
      edition.first = storage.Count(kTable);
      if (!storage.Reserve(kTable, edition.first + capacity)) return;
      for (size_t index = 0; index < capacity; ++index) storage.Append<kTable>({});
      capacities_[spare] = capacity;
    }
    for (size_t index = 0; index < items.size(); ++index)
      storage.At<kTable>(edition.first + index) = items[index];
    listing_->editions[spare] = edition;
    Store(listing_->sequence, listing_->sequence + 1, __ATOMIC_RELEASE);
  }

 private:
  template <Table kTable>
  bool IsCurrent(const Storage& storage, std::span<const ItemOf<kTable>> items,
                 const Edition& edition) const {
    if (std::memcmp(&edition, &listing_->Current(), sizeof edition) != 0) return false;
    size_t index = edition.first;
    return std::all_of(items.begin(), items.end(), [&](const auto& item) {
      return std::memcmp(&item, &storage.At<kTable>(index++), sizeof item) == 0;
    });
  }

  Listing* listing_ = nullptr;
  std::array<size_t, 2> capacities_{};
};

}  // namespace tfmon
