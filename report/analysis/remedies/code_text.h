// Puts values into the text of a snippet. A path can hold any bytes, so each goes in as a literal
// of the snippet's language, with nothing left in it that a terminal would act on.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace tfmon::report::advice {

// Replaces each `$name$` in one pass, so that a value's own text is never taken for a name.
std::string Fill(std::string_view text,
                 std::initializer_list<std::pair<std::string_view, std::string_view>> values);

// A str, or else a bytes if the text is not printable UTF-8.
std::string PythonLiteral(std::string_view text);
// It is also a literal of C++.
std::string CLiteral(std::string_view text);

}  // namespace tfmon::report::advice
