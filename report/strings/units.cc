// Parses and formats sizes, counts and times without the locale.
#include "report/strings/units.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdio>

namespace tfmon::report {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

std::string_view Trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::optional<uint64_t> ParseUnit(std::string_view text) {
  const std::string unit = Lowered(text);
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string_view rest = std::string_view(unit).substr(1);
  const bool is_binary = rest.empty() || rest == "i" || rest == "ib";
  if (power == std::string_view::npos || (!is_binary && rest != "b")) return std::nullopt;
  uint64_t bytes = 1;
  for (size_t step = 0; step <= power; ++step) bytes *= is_binary ? 1024 : 1000;
  return bytes;
}

// Rounding a larger figure to whole bytes changes it by 5% at most.
bool IsFewBytes(double bytes) { return bytes > 0 && bytes < 10; }

}  // namespace

std::optional<uint64_t> ParseSize(std::string_view text) {
  text = Trim(text);
  const std::string_view whole = TakeDigits(text);
  std::string_view fraction;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    fraction = TakeDigits(text);
  }
  const std::optional<uint64_t> unit = ParseUnit(Trim(text));
  if (!unit || (whole.empty() && fraction.empty())) return std::nullopt;
  // "1.5" is a forgotten unit, not a byte and a half.
  if (*unit == 1 && fraction.find_first_not_of('0') != std::string_view::npos) return std::nullopt;

  uint64_t bytes = 0;
  if (!whole.empty() &&
      std::from_chars(whole.data(), whole.data() + whole.size(), bytes).ec != std::errc()) {
    return std::nullopt;
  }
  // Last digit first, which rounds down exactly and cannot overflow.
  uint64_t fraction_bytes = 0;
  for (size_t place = fraction.size(); place-- > 0;) {
    fraction_bytes = (fraction_bytes + (fraction[place] - '0') * *unit) / 10;
  }
  if (__builtin_mul_overflow(bytes, *unit, &bytes) ||
      __builtin_add_overflow(bytes, fraction_bytes, &bytes)) {
    return std::nullopt;
  }
  return bytes;
}

std::string FormatBytes(int64_t bytes) {
  if (bytes > -1000 && bytes < 1000) return std::to_string(bytes) + " B";
  static constexpr std::array kUnits = {" kB", " MB", " GB", " TB", " PB", " EB"};
  double value = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; std::abs(value) >= 999.5; ++unit) value /= 1000;
  const int decimals = (std::abs(value) < 99.95 ? 1 : 0) + (std::abs(value) < 9.995 ? 1 : 0);
  return FormatDecimal(value, decimals) + kUnits[unit];
}

std::string FormatAmount(double bytes) {
  if (!IsFewBytes(bytes)) return FormatDecimal(bytes, 0);
  constexpr int kMostDecimals = 12;
  int decimals = 2;
  for (int64_t scale = 1; bytes * static_cast<double>(scale) < 1 && decimals < kMostDecimals;
       scale *= 10)
    ++decimals;
  std::string text = FormatDecimal(bytes, decimals);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text;
}

std::string FormatAmountInUnits(double bytes) {
  if (IsFewBytes(bytes)) return FormatAmount(bytes) + " B";
  const double nearest = std::isfinite(bytes) ? bytes + (bytes < 0 ? -0.5 : 0.5) : 0;
  return FormatBytes(static_cast<int64_t>(std::clamp(nearest, -1e18, 1e18)));
}

std::string FormatCount(int64_t count) {
  std::string text = std::to_string(count);
  const size_t sign = count < 0 ? 1 : 0;
  for (size_t end = text.size(); end > sign + 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string FormatCountOf(int64_t count, std::string_view noun) {
  return FormatCount(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

std::string AndMore(size_t count, std::string_view noun) {
  return "... and " + FormatCountOf(static_cast<int64_t>(count), std::string("more ").append(noun));
}

std::string FormatShare(int64_t part, int64_t whole) {
  if (whole <= 0) return "";
  return FormatDecimal(100.0 * static_cast<double>(part) / static_cast<double>(whole), 1) + '%';
}

// printf would follow the host's locale, and to_chars would add 100 kB of tables to the library.
std::string FormatDecimal(double value, int decimals) {
  double scaled = std::isfinite(value) ? std::abs(value) : 0;
  for (int place = 0; place < decimals; ++place) scaled *= 10;
  const auto digits = static_cast<uint64_t>(std::min(scaled + 0.5, 1e19));
  std::string text = std::to_string(digits);
  const auto places = static_cast<size_t>(decimals);
  if (text.size() <= places) text.insert(0, places + 1 - text.size(), '0');
  if (places > 0) text.insert(text.size() - places, 1, '.');
  if (value < 0 && digits != 0) text.insert(0, 1, '-');
  return text;
}

// Not gmtime, which reads the time zone's files with the host's heap.
std::string FormatUtc(int64_t unix_nanoseconds) {
  namespace chrono = std::chrono;
  const chrono::sys_seconds time{chrono::seconds(unix_nanoseconds / 1'000'000'000)};
  const auto day = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date(day);
  const auto second = static_cast<int>((time - day).count());
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%d-%02u-%02u %02d:%02d:%02d UTC",
                static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                static_cast<unsigned>(date.day()), second / 3600, second / 60 % 60, second % 60);
  return text.data();
}

std::string FormatSeconds(double seconds) {
  if (seconds < 0.9995) return FormatDecimal(seconds * 1000, 0) + " ms";
  if (seconds < 120) return FormatDecimal(seconds, seconds < 9.995 ? 2 : 1) + " s";
  if (seconds < 7200) return FormatDecimal(seconds / 60, 1) + " min";
  return FormatDecimal(seconds / 3600, 1) + " h";
}

std::string FormatHex(uint64_t value) {
  std::array<char, 16> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value, 16).ptr;
  return std::string("0x").append(digits.data(), end);
}

std::string FormatHexBytes(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

std::string Join(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (size_t index = 0; index < items.size(); ++index) {
    text.append(index == 0 ? "" : separator).append(items[index]);
  }
  return text;
}

bool IsSameName(std::string_view one, std::string_view other) {
  const auto letters_of = [](std::string_view name) {
    std::string letters = Lowered(name);
    std::erase_if(letters, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
    return letters;
  };
  return letters_of(one) == letters_of(other);
}

std::string Lowered(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lowered;
}

}  // namespace tfmon::report
