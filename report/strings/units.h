// Sizes, counts, times and lists as people type and read them. Nothing here depends on the locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tfmon::report {

// "4096", "64M", "64 MiB", "1.5gb", in any case. K, M, G, T and KiB... are binary; kB... decimal.
// Empty for anything else, which includes a negative size and one beyond 64 bits.
std::optional<uint64_t> ParseSize(std::string_view text);

// Three significant digits in decimal units: "999 B", "1.00 kB", "14.2 MB", "-263 kB".
std::string FormatBytes(int64_t bytes);
// A size, or bytes for each invoke or the like. Under 10 it keeps three significant digits:
// "0.024".
std::string FormatAmount(double bytes);
// Like FormatAmount, with a unit: "0.024 B", "14.2 MB".
std::string FormatAmountInUnits(double bytes);
// "1,234,567".
std::string FormatCount(int64_t count);
// "1 invoke", "2,000 invokes".
std::string FormatCountOf(int64_t count, std::string_view noun);
// "... and 12 more ops".
std::string AndMore(size_t count, std::string_view noun);
// "12.5%", or nothing if there is no whole.
std::string FormatShare(int64_t part, int64_t whole);
// With exactly this many decimals, and 19 digits at most. "0" stands in for a value that is not
// finite.
std::string FormatDecimal(double value, int decimals);
// "250 ms", "1.50 s", "12.0 min", "3.5 h".
// As 2027-01-31 23:59:59 UTC.
std::string FormatUtc(int64_t unix_nanoseconds);
std::string FormatSeconds(double seconds);
// "0x7f3a".
std::string FormatHex(uint64_t value);
// "7f3a": two digits for each byte.
std::string FormatHexBytes(std::string_view bytes);
std::string Join(const std::vector<std::string>& items, std::string_view separator);

// ASCII letters only.
std::string Lowered(std::string_view text);
// Whether two names have the same letters and digits, in any case: "At peak" and "at-peak".
bool IsSameName(std::string_view one, std::string_view other);

}  // namespace tfmon::report
