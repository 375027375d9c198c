#include <algorithm>
#include <map>
#include <random>
#include <vector>

#include "buffer/record/mapping_table.h"
#include "tests/unit/core/recorder_fixture.h"

namespace tfmon {
namespace {

using BlockMapTest = RecorderTest;

TEST_F(BlockMapTest, TellsASmallBlockFromALargeOneInTheSamePage) {
  BlockMap& blocks = recorder_.blocks;
  char* small = static_cast<char*>(Address(0));
  char* large = small + 64;
  Block displaced;
  ASSERT_TRUE(blocks.Put(small, {3, 0}, displaced));
  ASSERT_TRUE(blocks.Put(large, {4, uint64_t{5} << 30}, displaced));
  EXPECT_EQ(blocks.Take(small).account, 3U);
  EXPECT_EQ(blocks.Take(small).account, 0U);
  EXPECT_EQ(blocks.Take(large).bytes, uint64_t{5} << 30);
  EXPECT_EQ(blocks.Peek(large).account, 0U);
}

TEST_F(BlockMapTest, AnyWordMayBeLookedUp) {
  for (const uintptr_t word : {uintptr_t{0}, uintptr_t{8}, UINTPTR_MAX / 2, ~uintptr_t{7}})
    EXPECT_EQ(recorder_.blocks.Peek(reinterpret_cast<const void*>(word)).account, 0U);
}

TEST_F(BlockMapTest, GivesBackABlockWhoseFreeWasMissed) {
  Block displaced;
  recorder_.blocks.Put(Address(0), {3, 100}, displaced);
  recorder_.blocks.Put(Address(0), {4, 200}, displaced);
  EXPECT_EQ(displaced.account, 3U);
  EXPECT_EQ(displaced.bytes, 100U);
}

// Its pages go from lists to cells meanwhile.
TEST_F(BlockMapTest, AgreesWithAPlainMap) {
  BlockMap& blocks = recorder_.blocks;
  std::mt19937 random(1);
  std::map<char*, Block> expected;
  for (int step = 0; step < 20000; ++step) {
    char* address = static_cast<char*>(Address(0)) + random() % 4000 * 64;
    const Block held = expected[address];
    ASSERT_EQ(blocks.Peek(address).account, held.account);
    ASSERT_EQ(blocks.GuessSmallBytes(reinterpret_cast<uintptr_t>(address)), held.bytes);
    ASSERT_TRUE(held.account == 0 || !blocks.IsAbsent(address, blocks.QuickCell(address)));
    Block found;
    if (random() % 2 == 0) {
      found = blocks.Take(address);
      expected[address] = {};
    } else {
      expected[address] = {static_cast<AccountId>(1 + random() % 99), random() % 4096};
      ASSERT_TRUE(blocks.Put(address, expected[address], found));
    }
    ASSERT_EQ(std::pair(found.account, found.bytes), std::pair(held.account, held.bytes));
  }
}

// Each block has its neighbours as near as glibc would put them.
TEST_F(BlockMapTest, ALargeHeapKeepsEverySizeInByteCells) {
  BlockMap& blocks = recorder_.blocks;
  std::mt19937 random(2);
  std::vector<std::pair<char*, Block>> held;
  char* next = static_cast<char*>(Address(0));
  Block displaced;
  for (size_t count = 0; count < 40000; ++count) {
    const size_t bytes = count % 8 == 0 ? count / 8 % 4096 : random() % 130;
    held.emplace_back(next, Block{count % 5000 == 0 ? 7 : kApplicationAccount, bytes});
    ASSERT_TRUE(blocks.Put(next, held.back().second, displaced));
    ASSERT_EQ(displaced.account, 0U);
    next += std::max<size_t>(32, (bytes + 8 + 15) / 16 * 16);
  }
  ASSERT_TRUE(blocks.HasByteCells());
  ASSERT_EQ(*blocks.QuickCell(held.back().first), 0U);
  blocks.Widen(held.back().first);
  blocks.Reassign(held.back().first, held.back().second = {9, held.back().second.bytes});
  std::shuffle(held.begin(), held.end(), random);
  for (const auto& [address, block] : held) {
    ASSERT_FALSE(blocks.IsAbsent(address, blocks.QuickCell(address)));
    ASSERT_EQ(blocks.GuessSmallBytes(reinterpret_cast<uintptr_t>(address)), block.bytes);
    ASSERT_TRUE(block.bytes < 64 || blocks.Peek(address + 32).account == 0);
    const Block taken = blocks.Take(address);
    ASSERT_EQ(std::pair(taken.account, taken.bytes), std::pair(block.account, block.bytes));
    ASSERT_EQ(blocks.Peek(address).account, 0U);
  }
}

TEST_F(BlockMapTest, OnlyAnAddressInSteadyUseGetsACell) {
  BlockMap& blocks = recorder_.blocks;
  Block displaced;
  for (int use = 1; use <= 40; ++use) {
    blocks.Put(Address(0), {3, 100}, displaced);
    blocks.Take(Address(0));
    ASSERT_EQ(*blocks.QuickCell(Address(0)), use <= 31 ? 0 : CellPage::kEmpty) << use;
  }
}

using CatalogTest = RecorderTest;

TEST_F(CatalogTest, NamesAndRowsKeepOnePlaceAsTheTablesGrow) {
  const auto name = [](int index) { return std::to_string(index) + std::string(200, 'x'); };
  for (int round = 0; round < 2; ++round) {
    for (int index = 0; index < 3000; ++index) {
      ASSERT_EQ(recorder_.storage.Blob(recorder_.catalog.Intern(name(index))), name(index));
      ASSERT_EQ(recorder_.storage.owner(Op(index)).node, index);
    }
    EXPECT_EQ(recorder_.storage.Count(Table::kOwners), 2U + 3000);
  }
}

TEST(MappingTableTest, UnmappingTheMiddleLeavesBothEnds) {
  MappingTable table;
  ASSERT_TRUE(table.Add({{100, 400}, 7}));
  Mapping part;
  bool is_last_part = true;
  ASSERT_TRUE(table.RemoveFirstPart({200, 300}, part, is_last_part));
  EXPECT_EQ(part.range.size(), 100U);
  EXPECT_FALSE(is_last_part);
  EXPECT_FALSE(table.RemoveFirstPart({200, 300}, part, is_last_part));
  EXPECT_FALSE(table.Find(250));
  EXPECT_EQ(table.Find(199).value_or(Mapping{}).account, 7U);
  EXPECT_EQ(table.Find(300).value_or(Mapping{}).range.end, 400U);
  table.Close();
}

}  // namespace
}  // namespace tfmon
