// The names of TFLite's builtin operators.
#pragma once

#include <string>

namespace tfmon {

// "CONV_2D", or "BUILTIN_<code>" for one that is newer than the table.
std::string BuiltinOpName(int code);

}  // namespace tfmon
