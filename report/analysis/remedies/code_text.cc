#include "report/analysis/remedies/code_text.h"

#include <algorithm>

#include "report/strings/escape.h"

namespace tfmon::report::advice {
namespace {

bool IsPrintable(std::string_view text) { return ForTerminal(text) == text; }

// Both languages have octal escapes, which end after three digits as C's hexadecimal ones do not.
std::string Quoted(std::string_view text, std::string_view needs_backslash) {
  const bool is_printable = IsPrintable(text);
  std::string literal = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (needs_backslash.find(letter) != std::string_view::npos) {
      literal += {'\\', letter};
    } else if (is_printable || (byte >= ' ' && byte <= '~')) {
      literal += letter;
    } else {
      literal += '\\';
      for (const int shift : {6, 3, 0}) literal += static_cast<char>('0' + (byte >> shift & 7));
    }
  }
  return literal + '"';
}

}  // namespace

std::string Fill(std::string_view text,
                 std::initializer_list<std::pair<std::string_view, std::string_view>> values) {
  std::string filled;
  for (bool is_name = false; !text.empty(); is_name = !is_name) {
    const std::string_view part = text.substr(0, text.find('$'));
    text.remove_prefix(std::min(part.size() + 1, text.size()));
    const auto* value = std::find_if(values.begin(), values.end(),
                                     [&](const auto& named) { return named.first == part; });
    filled += is_name && value != values.end() ? value->second : part;
  }
  return filled;
}

std::string PythonLiteral(std::string_view text) {
  return (IsPrintable(text) ? "" : "b") + Quoted(text, "\"\\");
}

// Two question marks could begin a trigraph.
std::string CLiteral(std::string_view text) { return Quoted(text, "\"\\?"); }

}  // namespace tfmon::report::advice
