// Errors for a command line that cannot be parsed. Each names the wrong word, and gives the mend
// where one is obvious. `words` are all that follow "tfmon".
#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "report/cli/suggestions.h"

namespace tfmon::cli {

// Whether the next word is this one's value, as after --output, -o and -qo but not -oDIR.
bool AwaitsValue(const CLI::App& command, const std::string& word);

// For a first word that is neither a command nor one of tfmon's own flags.
std::string ExplainUnknownCommand(const CLI::App& app, Words words);

// For words that begin with a command, and that the parser has refused.
std::string ExplainParseError(const CLI::App& app, Words words, const CLI::ParseError& error);

// Throws Error for words that the parser would misread: a long flag with one dash, and a program's
// command line or a table's name in the place of captures.
void RefuseMisplacedWords(const CLI::App& app, Words words);

}  // namespace tfmon::cli
