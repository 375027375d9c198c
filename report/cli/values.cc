// Parses choices, sizes, counts and times.
#include "report/cli/values.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <map>

#include "report/cli/suggestions.h"
#include "report/strings/units.h"

namespace tfmon::cli {
namespace {

[[noreturn]] void Refuse(const std::string& flag, const std::string& text,
                         const std::string& expected,
                         const std::optional<std::string>& meant = {}) {
  throw Error(flag + ": '" + text + "' is not " + expected +
              (meant ? Try(flag + ' ' + ShellWord(*meant)) : ""));
}

std::string Folded(const std::string& text) {
  std::string folded = report::Lowered(text);
  std::erase_if(folded, [](unsigned char letter) { return std::isspace(letter) != 0; });
  return folded;
}

struct Quantity {
  double number = NAN;
  std::string unit;
};

Quantity ReadQuantity(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  return {end == text.c_str() ? NAN : number, Folded(end)};
}

}  // namespace

size_t ParseChoice(const std::string& flag, const std::string& text, const Choices& choices,
                   const std::string& expected) {
  const auto choice = std::find_if(choices.begin(), choices.end(), [&](const std::string& one) {
    return report::IsSameName(one, text);
  });
  if (choice == choices.end()) {
    Refuse(flag, text, expected.empty() ? "one of " + report::Join(choices, ", ") : expected,
           NearestTo(text, choices));
  }
  return choice - choices.begin();
}

bool IsOff(const std::string& text) { return Folded(text) == "off"; }

int64_t ParseBytes(const std::string& flag, const std::string& text) {
  const std::optional<uint64_t> bytes = report::ParseSize(text);
  if (!bytes || *bytes > INT64_MAX)
    Refuse(flag, text, "a size, such as 4096, 64M, 64 MiB or 1.5GB");
  return static_cast<int64_t>(*bytes);
}

int64_t ParseCount(const std::string& flag, const std::string& text, int64_t least, int64_t most) {
  std::string digits = text;
  std::erase_if(digits, [](char letter) { return letter == ' ' || letter == '_'; });
  // A comma is skipped only between thousands: elsewhere it may be a decimal point.
  for (size_t end = digits.size(); end > 4 && digits[end - 4] == ','; end -= 4)
    digits.erase(end - 4, 1);
  int64_t count = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, count);
  if (error != std::errc() || stop != end || count < least || count > most) {
    Refuse(flag, text,
           "a whole number from " + std::to_string(least) + " to " + report::FormatCount(most));
  }
  return count;
}

uint64_t ParseAddress(const std::string& flag, const std::string& text) {
  std::string digits = report::Lowered(text);
  std::erase(digits, '_');
  const bool is_hex = digits.starts_with("0x");
  const char* end = digits.data() + digits.size();
  uint64_t address = 0;
  const auto parsed =
      std::from_chars(digits.data() + (is_hex ? 2 : 0), end, address, is_hex ? 16 : 10);
  if (parsed.ec != std::errc() || parsed.ptr != end)
    Refuse(flag, text, "an address such as 0x20000000");
  return address;
}

double ParseSeconds(const std::string& flag, const std::string& text) {
  const auto [number, unit] = ReadQuantity(text);
  const std::map<std::string, double> scales = {{"", 1},   {"ms", 1e-3}, {"s", 1},
                                                {"m", 60}, {"min", 60},  {"h", 3600}};
  const double seconds = scales.contains(unit) ? number * scales.at(unit) : NAN;
  const bool is_in_range = seconds >= 0.01 && seconds <= 3600;
  if (!is_in_range) Refuse(flag, text, "a time from 10ms to 1h, such as 15s or 5m");
  return seconds;
}

AllowedGrowth ParseGrowth(const std::string& flag, const std::string& text) {
  const auto [number, unit] = ReadQuantity(text);
  if (unit == "%" && number >= 0 && std::isfinite(number)) return {.percent = number};
  if (!report::ParseSize(text)) Refuse(flag, text, "a percentage or a size, such as 5% or 2M");
  return {.bytes = ParseBytes(flag, text)};
}

}  // namespace tfmon::cli
