// What `tfmon run` must know before it starts a program. These throw Error.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "report/cli/commands.h"

namespace tfmon::cli {

// Beside the command, in its build tree or in its prefix, wherever that has been moved.
std::filesystem::path FindLibrary();

// As a shell would find it.
std::filesystem::path FindProgram(const RunOptions& options);

// Why the loader would not preload the library into this program; empty if it would, or if the
// program is a script, whose children may be what matters.
std::string PreloadObstacle(const std::filesystem::path& program,
                            const std::filesystem::path& library);

// LD_PRELOAD and the search paths, which keep what the environment has in them.
std::map<std::string, std::string> PreloadVariables(const std::filesystem::path& library);

struct Launch {
  std::filesystem::path program;
  std::map<std::string, std::string> variables;  // Those of PreloadVariables.
};
// Finds both, and checks that the library can be preloaded, unless the run is forced.
Launch LaunchOf(const RunOptions& options);

// With nothing to record, the command leaves no process of its own beside the program.
[[noreturn]] void BecomeProgram(const RunOptions& options);

}  // namespace tfmon::cli
