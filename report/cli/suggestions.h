// Works out what a user meant by a wrong word or path, so that an error can end with its mend.
// tfmon only prints a suggestion, and never acts on one.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tfmon::cli {

using Words = std::span<const std::string>;

// A word, or a whole command line, quoted so that the user can copy it into a shell.
std::string ShellWord(const std::string& word);
std::string ShellLine(Words words);

// " (try MEND)", for the end of an error. Empty if there is no mend.
std::string Try(const std::optional<std::string>& mend);

// The choice that `text` misspells, abbreviates or extends, if there is one.
std::optional<std::string> NearestTo(const std::string& text, Words choices);
// Like NearestTo, but only for a slip of one or two keys.
std::optional<std::string> MisspeltAs(const std::string& text, Words choices);

// The path that a shell would run for this name.
std::optional<std::string> FindInPath(const std::string& name);

// The tfmon command that takes what these words name: `run` for a program or a script with its
// arguments, `report` for a capture, and `inspect` for a core file or an unmonitored process.
// `run` is the start of the first kind, with any flags.
std::optional<std::string> CommandFor(Words words, const std::string& run = "tfmon run");

// What follows "PATH: " when a path cannot be read as a capture. `reason` is the reader's own.
std::string ExplainNonCapture(const std::string& path, const std::string& reason);
// The mend for a directory that has no capture, as Try gives it.
std::string TryForEmptyDirectory(const std::string& directory);
// The end of an error for a directory that has several captures where one is needed.
std::string NameOneIn(const std::string& directory);

}  // namespace tfmon::cli
