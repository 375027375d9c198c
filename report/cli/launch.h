// What `tfmon run` must know before it starts a program. These throw Error.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace tfmon::cli {

// Beside the command, in its build tree or in its prefix, wherever that has been moved.
std::filesystem::path FindLibrary();

// As a shell would find it.
std::filesystem::path FindProgram(const std::string& name);

// Why the loader would not preload the library into this program; empty if it would, or if the
// program is a script, whose children may be what matters.
std::string PreloadObstacle(const std::filesystem::path& program,
                            const std::filesystem::path& library);

// LD_PRELOAD and the search paths, which keep what the environment has in them.
std::map<std::string, std::string> PreloadVariables(const std::filesystem::path& library);

}  // namespace tfmon::cli
