// The tables that spare the hot path a question. A wrong yes would miscount, or crash the host.
#include <gtest/gtest.h>

#include <memory>
#include <random>
#include <set>
#include <string>

#include "hooks/attach/block_classifier.h"
#include "shim/alloc/owned_addresses.h"

namespace tfmon {
namespace {

const void* At(uintptr_t address) { return reinterpret_cast<const void*>(address); }

TEST(OwnedAddressesTest, ClaimsExactlyWhatIsStillMapped) {
  constexpr uintptr_t kUnit = 4 << 20;
  constexpr uintptr_t kUnits = 200;
  std::mt19937 random(7);
  static constinit OwnedAddresses owned{};
  std::set<uintptr_t> mapped;
  int claims = 0;
  for (int step = 0; step < 500; ++step) {
    const uintptr_t first = random() % kUnits;
    const uintptr_t end = first + 1 + random() % 20;
    const bool is_mapping = random() % 2 == 0;
    const AddressRange range{first * kUnit, end * kUnit};
    is_mapping ? owned.Add(range) : owned.Remove(range);
    for (uintptr_t unit = first; unit < end; ++unit) {
      mapped.erase(unit);
      if (is_mapping) mapped.insert(unit);
    }
    for (uintptr_t unit = 0; unit < kUnits + 20; ++unit) {
      ASSERT_EQ(owned.Contains(At(unit * kUnit + random() % kUnit)), mapped.contains(unit));
      claims += mapped.contains(unit) ? 1 : 0;
    }
  }
  EXPECT_GT(claims, 10'000);
}

TEST(OwnedAddressesTest, NeverClaimsAGranuleThatItShares) {
  constexpr uintptr_t kGranule = OwnedAddresses::kGranuleBytes;
  constexpr uintptr_t kStart = 0xF0000000;
  static constinit OwnedAddresses owned{};
  owned.Add({kStart + 4096, kStart + 4 * kGranule + 4096});
  owned.Remove({kStart + 3 * kGranule - 4096, kStart + 3 * kGranule});
  std::string claimed;
  for (uintptr_t granule = 0; granule < 5; ++granule)
    claimed += owned.Contains(At(kStart + granule * kGranule)) ? 'x' : '.';
  EXPECT_EQ(claimed, ".x.x.");
  EXPECT_FALSE(owned.Contains(At(UINTPTR_MAX)));
}

TEST(PlainSitesTest, TrustsASiteThatSharesItsPlaceWithATensors) {
  const auto sites = std::make_unique<PlainSites>();
  const void* dims = At(0x10040);
  const void* tensors = At(0x20040);
  for (int block = 0; block < 100; ++block) {
    sites->NoteTensor(tensors);
    sites->NotePlainBlock(tensors, 12);
    sites->NotePlainBlock(dims, 12);
  }
  EXPECT_TRUE(sites->IsTrusted(dims, 12));
  EXPECT_FALSE(sites->IsTrusted(dims, 100));
  EXPECT_FALSE(sites->IsTrusted(tensors, 12));
  sites->NoteTensor(dims);
  sites->NotePlainBlock(dims, 12);
  EXPECT_FALSE(sites->IsTrusted(dims, 12));
}

}  // namespace
}  // namespace tfmon
