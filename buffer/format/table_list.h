// The list of a capture's tables. Writing, forking, sealing and checking all follow from it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "buffer/format/directory.h"
#include "buffer/format/event.h"
#include "buffer/format/fact.h"
#include "buffer/format/history.h"
#include "buffer/format/layers.h"
#include "buffer/format/layout.h"

// A new table goes at the end. The last three columns:
// - The item's bytes when the table was first released. Later fields are OptionalInt or BlobId.
// - The first chunk's items. They hold an ordinary model, so that a server which drops its
//   privileges before it loads one need not reopen the file.
// - The most items. Account ids must fit a cell of the block map.
#define TFMON_TABLES(TABLE)                                            \
  TABLE(kProcess, Process, "process", kInHeader, 1104, 1, 1)           \
  TABLE(kBreakdowns, Breakdown, "breakdowns", kInHeader, 304, 6, 6)    \
  TABLE(kThreads, ThreadSlot, "threads", kRecords, 640, 32, 4096)      \
  TABLE(kBlobs, char, "blobs", kBytes, 1, 128 << 10, 256 << 20)        \
  TABLE(kOwners, OwnerRecord, "owners", kRecords, 40, 2048, 1 << 20)   \
  TABLE(kAccounts, Account, "accounts", kRecords, 248, 512, 1 << 19)   \
  TABLE(kModels, Model, "models", kRecords, 72, 4, 4096)               \
  TABLE(kSubgraphs, Subgraph, "subgraphs", kRecords, 856, 16, 1 << 16) \
  TABLE(kModules, Module, "modules", kRecords, 32, 128, 8192)          \
  TABLE(kUsage, UsageSample, "usage", kRing, 48, 256, 256)             \
  TABLE(kEvents, Event, "events", kRing, 64, 0, 1 << 27)               \
  TABLE(kFacts, Fact, "facts", kRecords, 16, 128, 1 << 20)             \
  TABLE(kAxes, Axis, "axes", kRecords, 160, 11, 11 << 10)              \
  TABLE(kHistories, History, "histories", kRecords, 2624, 64, 1 << 14) \
  TABLE(kListings, Listing, "listings", kRecords, 64, 56, 1 << 18)     \
  TABLE(kLayers, Layer, "layers", kRecords, 80, 1024, 1 << 22)         \
  TABLE(kPlaced, PlacedTensor, "placed", kRecords, 40, 2048, 1 << 23)  \
  TABLE(kHoldings, Holding, "holdings", kRecords, 24, 128, 1 << 18)    \
  TABLE(kPending, PendingCounts, "pending", kArray, 32, 1024, 1 << 21) \
  TABLE(kFootprints, History, "footprints", kRecords, 2624, 3, 3)      \
  TABLE(kRss, History, "rss", kRecords, 2624, 1, 1)

namespace tfmon {

enum class TableKind : uint8_t {
  kRecords,  // Appended one by one, each with a mark.
  kBytes,
  kArray,     // Appended in runs, each within a chunk. An item bears its mark in itself.
  kRing,      // An item is valid when its first word is its number plus one.
  kInHeader,  // A part of Header.
};

struct TableSpec {
  TableName name;
  TableKind kind;
  uint32_t required_bytes;
  uint64_t first_items;
  uint64_t max_items;
  uint32_t item_bytes;
  uint32_t stride;
};

#define TFMON_TABLE_ID(id, ...) id,
enum class Table : uint8_t { TFMON_TABLES(TFMON_TABLE_ID) };
#undef TFMON_TABLE_ID

// A capture of format 3 or later that lacks one of these is damaged. It may lack any other.
constexpr bool IsInEveryCapture(Table table) { return table <= Table::kHistories; }

#define TFMON_TABLE_ITEM(id, Item, ...) Item,
template <Table kTable>
using ItemOf = std::tuple_element_t<static_cast<size_t>(kTable),
                                    std::tuple<TFMON_TABLES(TFMON_TABLE_ITEM) void>>;
#undef TFMON_TABLE_ITEM

template <class Item, TableKind kKind, uint32_t kRequiredBytes>
constexpr TableSpec MakeTableSpec(TableName name, uint64_t first_items, uint64_t max_items) {
  constexpr bool kHasMark = kKind == TableKind::kRecords;
  constexpr size_t kStride = sizeof(Item) + (kHasMark ? std::max<size_t>(8, alignof(Item)) : 0);
  static_assert(std::is_trivially_copyable_v<Item> && sizeof(Item) >= kRequiredBytes);
  static_assert(kKind == TableKind::kBytes || sizeof(Item) % 8 == 0);
  static_assert(!kHasMark || alignof(Item) > 8 || std::has_unique_object_representations_v<Item>,
                "padding may hold anything, and a later field in its place must read as zeros");
  static_assert(kStride <= kLongestStride);
  return {name, kKind, kRequiredBytes, first_items, max_items, sizeof(Item), kStride};
}

#define TFMON_TABLE_SPEC(id, Item, name, kind, required_bytes, ...) \
  MakeTableSpec<Item, TableKind::kind, required_bytes>({name}, __VA_ARGS__),
inline constexpr std::array kTableSpecs = {TFMON_TABLES(TFMON_TABLE_SPEC)};
#undef TFMON_TABLE_SPEC
inline constexpr size_t kTableCount = kTableSpecs.size();

constexpr const TableSpec& SpecOf(Table table) { return kTableSpecs[static_cast<size_t>(table)]; }

#define TFMON_TABLE_VALUE(id, ...) Table::id,
inline constexpr std::array kAllTables = {TFMON_TABLES(TFMON_TABLE_VALUE)};
#undef TFMON_TABLE_VALUE

}  // namespace tfmon
