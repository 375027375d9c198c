#include "report/strings/units.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace tfmon::report {
namespace {

TEST(FormatAmount, KeepsThreeDigitsOfAFewBytes) {
  const std::pair<double, const char*> cases[] = {{0.0000123456, "0.0000123"},
                                                  {0.024, "0.024"},
                                                  {0.9996, "1"},
                                                  {1.5, "1.5"},
                                                  {8.001, "8"},
                                                  {9.999, "10"},
                                                  {40.4, "40"},
                                                  {0, "0"}};
  for (const auto& [bytes, text] : cases) EXPECT_EQ(FormatAmount(bytes), text);
  EXPECT_EQ(FormatAmountInUnits(0.024), "0.024 B");
  EXPECT_EQ(FormatAmountInUnits(1234.4), "1.23 kB");
}

TEST(ParseSize, TakesSizesAsPeopleTypeThem) {
  const std::pair<const char*, uint64_t> cases[] = {{"0", 0},
                                                    {"4096", 4096},
                                                    {" 12 bytes\n", 12},
                                                    {"7B", 7},
                                                    {"3.0", 3},
                                                    {"8k", 8192},
                                                    {"8 kB", 8000},
                                                    {"64M", 64 << 20},
                                                    {"64 MiB", 64 << 20},
                                                    {"64mi", 64 << 20},
                                                    {"64MB", 64'000'000},
                                                    {"1.5gb", 1'500'000'000},
                                                    {".5K", 512},
                                                    {"0.1K", 102},
                                                    {"4.35 kB", 4350},
                                                    {"2T", uint64_t{2} << 40},
                                                    {"18446744073709551615", UINT64_MAX}};
  for (const auto& [text, bytes] : cases) EXPECT_EQ(ParseSize(text), bytes) << text;
}

TEST(ParseSize, RefusesTheRest) {
  for (const char* text :
       {"", " ", "M", ".", "-1", "-0.5M", "1.5", "1,5M", "1e6", "0x10", "6 4M", "64 M B", "64MM",
        "1..5K", "nan", "18446744073709551616", "16777216T", "18446744073709551.616kb"}) {
    EXPECT_EQ(ParseSize(text), std::nullopt) << text;
  }
}

TEST(FormatBytes, KeepsThreeDigitsAcrossEachBoundary) {
  const std::pair<int64_t, const char*> cases[] = {{0, "0 B"},
                                                   {999, "999 B"},
                                                   {1000, "1.00 kB"},
                                                   {9994, "9.99 kB"},
                                                   {9996, "10.0 kB"},
                                                   {99'960, "100 kB"},
                                                   {999'499, "999 kB"},
                                                   {999'500, "1.00 MB"},
                                                   {-263'000, "-263 kB"},
                                                   {INT64_MAX, "9.22 EB"},
                                                   {INT64_MIN, "-9.22 EB"}};
  for (const auto& [bytes, text] : cases) EXPECT_EQ(FormatBytes(bytes), text);
}

TEST(FormatBytes, ReadsBackWithinHalfAPercent) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 10'000; ++round) {
    const auto bytes = static_cast<int64_t>(random() >> (15 + random() % 49));
    const auto parsed = static_cast<double>(ParseSize(FormatBytes(bytes)).value_or(UINT64_MAX));
    ASSERT_NEAR(parsed, bytes, 0.00501 * bytes);
  }
}

TEST(FormatCount, GroupsThousands) {
  EXPECT_EQ(FormatCount(999), "999");
  EXPECT_EQ(FormatCount(-100'000), "-100,000");
  EXPECT_EQ(FormatCount(INT64_MIN), "-9,223,372,036,854,775,808");
  EXPECT_EQ(FormatCountOf(1, "op"), "1 op");
  EXPECT_EQ(FormatCountOf(1000, "op"), "1,000 ops");
}

TEST(FormatDecimal, IsAlwaysAJsonNumber) {
  EXPECT_EQ(FormatDecimal(0.05, 3), "0.050");
  EXPECT_EQ(FormatDecimal(-12.345, 1), "-12.3");
  EXPECT_EQ(FormatDecimal(-0.001, 1), "0.0");
  EXPECT_EQ(FormatDecimal(NAN, 2), "0.00");
  EXPECT_EQ(FormatDecimal(1e300, 0), "10000000000000000000");
}

}  // namespace
}  // namespace tfmon::report
