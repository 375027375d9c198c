// Keeps names from models and programs as mere text, in each medium.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tfmon::report {

// Whether all of the text is printable ASCII, as nearly every name and all of tfmon's own words
// are. Such text needs no decoding: it is safe on a terminal, and each byte takes one column.
bool IsPlainAscii(std::string_view text);

// Control, invisible and direction-changing characters become \n, \x1b or \u202e, and each byte
// that is not part of valid UTF-8 becomes \xff.
std::string ForTerminal(std::string_view text);
// ForTerminal in double quotes, with an apostrophe before what a spreadsheet would evaluate.
std::string ForCsv(std::string_view text);
// A JSON string, with its quotes, that is safe on a terminal and inside a <script> element.
std::string ForJson(std::string_view text);

// The terminal columns that the result of ForTerminal takes.
size_t DisplayWidth(std::string_view text);
// Replaces the middle with "..." if the text is wider. Op labels and paths differ at their ends.
std::string Shorten(std::string_view text, size_t width);

}  // namespace tfmon::report
