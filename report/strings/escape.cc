// Decodes UTF-8 to escape names and to measure their width.
#include "report/strings/escape.h"

#include <utf8/unchecked.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>

namespace tfmon::report {
namespace {

struct Character {
  std::string_view bytes;
  uint32_t code = 0;  // The byte itself, if it is not valid.
  bool is_valid = false;
};

struct Range {
  uint32_t first;
  uint32_t last;
};

// Controls, zero-width spaces, line separators and marks that reorder text.
constexpr auto kUnprintable = std::to_array<Range>({{0, 0x1F},
                                                    {0x7F, 0x9F},
                                                    {0x61C, 0x61C},
                                                    {0x200B, 0x200F},
                                                    {0x2028, 0x202E},
                                                    {0x2060, 0x206F},
                                                    {0xFEFF, 0xFEFF}});
// The main blocks only. wcwidth would answer for the host's locale, which is often "C".
constexpr auto kCombining = std::to_array<Range>(
    {{0x300, 0x36F}, {0x1AB0, 0x1AFF}, {0x1DC0, 0x1DFF}, {0x20D0, 0x20FF}, {0xFE00, 0xFE0F}});
constexpr auto kWide = std::to_array<Range>({{0x1100, 0x115F},
                                             {0x2E80, 0xA4CF},
                                             {0xAC00, 0xD7A3},
                                             {0xF900, 0xFAFF},
                                             {0xFF01, 0xFF60},
                                             {0x1F300, 0x1FAFF},
                                             {0x20000, 0x3FFFD}});

bool IsIn(std::span<const Range> ranges, uint32_t code) {
  return std::any_of(ranges.begin(), ranges.end(),
                     [code](Range range) { return code >= range.first && code <= range.last; });
}

Character Decode(std::string_view text) {
  constexpr size_t kLongestCharacter = 4;
  const char* const begin = text.data();
  if (utf8::find_invalid(begin, begin + std::min(text.size(), kLongestCharacter)) == begin)
    return {text.substr(0, 1), static_cast<uint8_t>(text[0]), false};
  const char* end = begin;
  const uint32_t code = utf8::unchecked::next(end);
  return {{begin, end}, code, true};
}

Character Take(std::string_view& text) {
  const Character character = Decode(text);
  text.remove_prefix(character.bytes.size());
  return character;
}

void AppendCode(std::string& out, std::string_view prefix, uint32_t code, int digits) {
  out += prefix;
  while (digits-- > 0) out += "0123456789abcdef"[(code >> (4 * digits)) & 0xF];
}

bool IsUnprintable(uint32_t code) { return (code < ' ' || code > '~') && IsIn(kUnprintable, code); }

size_t WidthOf(const Character& character) {
  if (character.code < 0x300) return 1;
  if (IsIn(kCombining, character.code)) return 0;
  return IsIn(kWide, character.code) ? 2 : 1;
}

}  // namespace

bool IsPlainAscii(std::string_view text) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t flags = 0;
  for (uint64_t word = 0; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    // Some byte of this has its top bit set if, and only if, one is below ' ' or above '~'.
    flags |= word | (word + kOnes) | (word - ' ' * kOnes);
  }
  for (const char letter : text) {
    if (letter < ' ' || letter > '~') return false;
  }
  return (flags & 0x80 * kOnes) == 0;
}

std::string ForTerminal(std::string_view text) {
  if (IsPlainAscii(text)) return std::string(text);
  std::string out;
  while (!text.empty()) {
    const auto [bytes, code, is_valid] = Take(text);
    if (is_valid && !IsUnprintable(code)) {
      out += bytes;
    } else if (code == '\n') {
      out += "\\n";
    } else if (code == '\t') {
      out += "\\t";
    } else if (bytes.size() == 1) {
      AppendCode(out, "\\x", code, 2);
    } else {
      AppendCode(out, "\\u", code, 4);
    }
  }
  return out;
}

std::string ForCsv(std::string_view text) {
  const std::string visible = ForTerminal(text);
  std::string out = "\"";
  const size_t start = visible.find_first_not_of(' ');
  if (start != std::string::npos && start == visible.find_first_of("=+-@")) out += '\'';
  for (const char letter : visible) out.append(letter == '"' ? 2 : 1, letter);
  out += '"';
  return out;
}

std::string ForJson(std::string_view text) {
  std::string out = "\"";
  if (IsPlainAscii(text) && text.find_first_of("\"\\<") == std::string_view::npos)
    return out.append(text) += '"';
  while (!text.empty()) {
    const auto [bytes, code, is_valid] = Take(text);
    const bool opens_markup = code == '<' && (text.starts_with('/') || text.starts_with('!'));
    if (!is_valid) {
      AppendCode(out, "\\\\x", code, 2);
    } else if (IsUnprintable(code) || opens_markup) {
      AppendCode(out, "\\u", code, 4);
    } else {
      if (code == '"' || code == '\\') out += '\\';
      out += bytes;
    }
  }
  out += '"';
  return out;
}

size_t DisplayWidth(std::string_view text) {
  if (IsPlainAscii(text)) return text.size();
  size_t width = 0;
  while (!text.empty()) width += WidthOf(Take(text));
  return width;
}

std::string Shorten(std::string_view text, size_t width) {
  constexpr std::string_view kGap = "...";
  size_t remaining = DisplayWidth(text);
  if (remaining <= width) return std::string(text);
  if (width <= kGap.size()) return std::string(kGap.substr(0, width));
  const size_t kept = width - kGap.size();
  if (remaining == text.size())
    return std::string(text.substr(0, kept / 2))
        .append(kGap)
        .append(text.substr(text.size() - (kept - kept / 2)));
  std::string out;
  size_t head = 0;
  while (head + WidthOf(Decode(text)) <= kept / 2) {
    const Character character = Take(text);
    head += WidthOf(character);
    out += character.bytes;
  }
  while (remaining > kept) remaining -= WidthOf(Take(text));
  return out.append(kGap).append(text);
}

}  // namespace tfmon::report
