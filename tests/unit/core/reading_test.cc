// What is read out of settings and op codes.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "hooks/tflite/op_names.h"
#include "shim/output/settings.h"

namespace tfmon {
namespace {

TEST(SettingsTest, TakesValuesAsPeopleTypeThem) {
  const std::array<const char*, 4> environment = {"TFMON_FORMAT= CSV, Json", "TFMON_STACKS=64 KiB",
                                                  "TFMON_BUFFER_FULL=\"Grow\""};
  const ParsedSettings parsed = ParseSettings(environment.data());
  EXPECT_TRUE(parsed.warnings.empty());
  EXPECT_TRUE(parsed.settings.writes_csv && parsed.settings.writes_json &&
              !parsed.settings.writes_table);
  EXPECT_EQ(parsed.settings.stack_min_bytes.value_or(0), 65536U);
  EXPECT_EQ(parsed.settings.when_full, WhenFull::kGrow);
}

TEST(SettingsTest, WarnsOnceForEachMistakeAndKeepsTheDefault) {
  const std::array<const char*, 3> environment = {"TFMON_FORMAT=csv,xml", "TFMON_OUPUT=x"};
  const ParsedSettings parsed = ParseSettings(environment.data());
  ASSERT_EQ(parsed.warnings.size(), 2U);
  EXPECT_NE(parsed.warnings[1].find("did you mean TFMON_OUTPUT"), std::string::npos);
  EXPECT_TRUE(parsed.settings.writes_table && !parsed.settings.writes_csv);
}

TEST(OpNamesTest, AnOpNewerThanTheTableGetsItsNumber) {
  EXPECT_EQ(BuiltinOpName(0), "ADD");
  EXPECT_EQ(BuiltinOpName(103), "UNIQUE");
  EXPECT_EQ(BuiltinOpName(209), "STABLEHLO_CASE");
  EXPECT_EQ(BuiltinOpName(210), "BUILTIN_210");
  EXPECT_EQ(BuiltinOpName(-1), "BUILTIN_-1");
}

}  // namespace
}  // namespace tfmon
