// What lets the format grow, and what shows its damage.
#include <random>
#include <string_view>
#include <vector>

#include "buffer/format/checksum.h"
#include "buffer/format/packing.h"
#include "buffer/ledger/ledger.h"
#include "tests/unit/core/recorder_fixture.h"

namespace tfmon {
namespace {

using FormatTest = RecorderTest;

TEST_F(FormatTest, AFieldThatAnItemLacksIsUnknown) {
  struct LaterModule {
    Module module;
    OptionalInt appended;
  };
  recorder_.storage.Append<Table::kModules>({.begin = 7, .build_id = 9});
  recorder_.storage.Append<Table::kModules>({.begin = 8});
  const auto later = recorder_.storage[Table::kModules].Read<LaterModule>(0);
  EXPECT_EQ(later.module.begin, 7U);
  EXPECT_EQ(later.module.build_id, 9U);
  EXPECT_EQ(later.appended.Get(), std::nullopt);
}

TEST_F(FormatTest, AFactIsUnknownUntilItIsSetAndHasOnePlace) {
  const auto key = static_cast<FactKey>(1000);
  const uint64_t before = recorder_.storage.Count(Table::kFacts);
  recorder_.catalog.FindFact(key, 1);
  recorder_.catalog.FindFact(key, 2)->value.Set(0);
  recorder_.catalog.FindFact(key, 3)->value.Set(5);
  recorder_.catalog.FindFact(key, 3)->value.Set(-1);
  EXPECT_EQ(recorder_.storage.Count(Table::kFacts), before + 3);
  const report::Snapshot snapshot(recorder_.storage, nullptr);
  EXPECT_EQ(snapshot.FactOf(key, 0), std::nullopt);
  EXPECT_EQ(snapshot.FactOf(key, 1), std::nullopt);
  EXPECT_EQ(snapshot.FactOf(key, 2), 0);
  EXPECT_EQ(snapshot.FactOf(key, 3), -1);
}

TEST_F(FormatTest, ACaptureNamesItsLibrarysRelease) {
  EXPECT_EQ(Read().library_version, TFMON_VERSION);
}

TEST_F(FormatTest, AChangeToAnyOneFigureOfTheLedgerBreaksAnInvariant) {
  Transaction(recorder_.storage).Apply(kRuntimeAccount, Change::Allocation(100, false));
  Transaction(recorder_.storage).Apply(kRuntimeAccount, Change::Free(40));
  Totals& totals = recorder_.header().totals;
  Counters& counters = recorder_.storage.account(kRuntimeAccount).counters;
  for (int64_t* figure :
       {&totals.all.live_bytes, &totals.all.peak_bytes, &totals.by_allocator[1].live_bytes,
        &counters.live_bytes, &counters.bytes_at_peak}) {
    EXPECT_TRUE(AccountsAgree(recorder_.storage));
    ++*figure;
    EXPECT_FALSE(AccountsAgree(recorder_.storage));
    EXPECT_TRUE(Read().is_partial);
    --*figure;
  }
}

// No table, so that all of it is one section, with a stride of 30 words.
std::vector<uint64_t> WordsOfEverySize() {
  std::vector<uint64_t> words(200);
  for (size_t bit = 0; bit < 64; ++bit) {
    words[40 + bit] = uint64_t{1} << bit;
    words[120 + bit] = ~uint64_t{0} << bit;
  }
  return words;
}

TEST(PackingTest, KeepsEveryWordAndSaysIfTheyDoNotFit) {
  const std::vector<uint64_t> words = WordsOfEverySize();
  std::vector<std::byte> packed(4000);
  packed.resize(PackCapture(words, packed));
  std::vector<uint64_t> again(words.size(), 7);
  EXPECT_EQ(UnpackCapture(packed, again), words.size());
  EXPECT_EQ(again, words);
  packed.pop_back();
  EXPECT_LT(UnpackCapture(packed, again), words.size());
  EXPECT_EQ(PackCapture(words, packed), 0U);
}

TEST(PackingTest, NoiseNeverGivesMoreWordsThanThereIsRoomFor) {
  std::minstd_rand noise(1);
  std::vector<uint64_t> words(65, 7);
  for (int round = 0; round < 20000; ++round) {
    std::vector<std::byte> packed(noise() % 100);
    for (std::byte& byte : packed) byte = static_cast<std::byte>(noise() >> (23 + round % 8));
    ASSERT_LE(UnpackCapture(packed, std::span(words).first(64)), 64U);
    ASSERT_EQ(words.back(), 7U);
  }
}

// The values that CRC-32's catalogues give.
TEST(ChecksumTest, IsCrc32InOnePartOrTwo) {
  EXPECT_EQ(Checksum(0, "123456789", 9), 0xCBF43926);
  constexpr std::string_view kText = "The quick brown fox jumps over the lazy dog";
  for (size_t split = 0; split <= kText.size(); ++split) {
    const uint32_t first = Checksum(0, kText.data(), split);
    EXPECT_EQ(Checksum(first, kText.data() + split, kText.size() - split), 0x414FA339U);
  }
}

TEST(ChecksumTest, ALongRunGivesWhatItsBytesDoOneByOne) {
  std::vector<uint8_t> bytes(10'007);
  uint32_t expected = 5;
  for (size_t index = 1; index < bytes.size(); ++index) {
    bytes[index] = static_cast<uint8_t>(index * index >> 3);
    expected = Checksum(expected, &bytes[index], 1);
  }
  EXPECT_EQ(Checksum(5, &bytes[1], bytes.size() - 1), expected);
}

}  // namespace
}  // namespace tfmon
