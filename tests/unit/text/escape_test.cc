#include "report/strings/escape.h"

#include <gtest/gtest.h>

#include <random>

namespace tfmon::report {
namespace {

TEST(Escape, PlainAsciiIsToldAtEveryPlaceOfAWord) {
  for (int byte = 0; byte < 256; ++byte) {
    for (const char filler : {' ', '~'}) {
      for (size_t place = 0; place < 19; ++place) {
        std::string text(19, filler);
        text[place] = static_cast<char>(byte);
        ASSERT_EQ(IsPlainAscii(text), byte >= 0x20 && byte <= 0x7E) << byte << " at " << place;
      }
    }
  }
}

TEST(ForTerminal, KeepsOrdinaryText) {
  EXPECT_EQ(ForTerminal("a/b;é 畳み込み 🙂"), "a/b;é 畳み込み 🙂");
}

TEST(ForTerminal, ShowsWhatATerminalWouldObey) {
  EXPECT_EQ(ForTerminal("a\n\t\r\x1b[31m\x7f"), R"(a\n\t\x0d\x1b[31m\x7f)");
  EXPECT_EQ(ForTerminal(std::string(1, '\0')), R"(\x00)");
  EXPECT_EQ(ForTerminal("\u009b\u202e\u202c\u2028\ufeff"), R"(\u009b\u202e\u202c\u2028\ufeff)");
}

TEST(ForTerminal, ShowsEachInvalidByte) {
  EXPECT_EQ(ForTerminal("é\xff"), "é\\xff");
  EXPECT_EQ(ForTerminal("\xc0\xaf"), R"(\xc0\xaf)");                  // Overlong.
  EXPECT_EQ(ForTerminal("\xe0\x80\xaf"), R"(\xe0\x80\xaf)");          // Overlong.
  EXPECT_EQ(ForTerminal("\xed\xa0\x80"), R"(\xed\xa0\x80)");          // A surrogate.
  EXPECT_EQ(ForTerminal("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");  // Beyond Unicode.
  EXPECT_EQ(ForTerminal("\xe2\x82"), R"(\xe2\x82)");                  // Cut short.
}

TEST(ForCsv, QuotesAndDisarmsFormulas) {
  EXPECT_EQ(ForCsv(""), R"("")");
  EXPECT_EQ(ForCsv("a=b-c"), R"("a=b-c")");
  EXPECT_EQ(ForCsv("=1+1,\"x\n"), R"("'=1+1,""x\n")");
  for (const std::string start : {"+", "-", "@", "  ="})
    EXPECT_EQ(ForCsv(start), "\"'" + start + '"');
}

TEST(ForJson, IsSafeInAScriptElement) {
  EXPECT_EQ(ForJson("\"\\\n</script><!--\xff<T>"),
            R"("\"\\\u000a\u003c/script>\u003c!--\\xff<T>")");
}

TEST(Shorten, KeepsBothEnds) {
  EXPECT_EQ(Shorten("CONV_2DPrepare_31", 17), "CONV_2DPrepare_31");
  EXPECT_EQ(Shorten("CONV_2DPrepare_31", 10), "CON...e_31");
  EXPECT_EQ(Shorten("畳み込み層です", 8), "畳...す");
  EXPECT_EQ(DisplayWidth("e\u0301畳"), 3);
}

TEST(Escape, AnyBytesBecomeValidTextThatFits) {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string name;
    for (size_t length = random() % 24; length > 0; --length) {
      name += random() % 4 == 0 ? "畳" : std::string(1, static_cast<char>(random()));
    }
    const size_t width = random() % 20;
    const std::string shown = Shorten(ForTerminal(name), width);
    ASSERT_LE(DisplayWidth(shown), width);
    ASSERT_EQ(ForTerminal(shown), shown);
    for (const unsigned char byte : shown) ASSERT_GE(byte, ' ');
  }
}

}  // namespace
}  // namespace tfmon::report
