// Writes a file so that nothing is lost if that fails.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>

namespace tfmon::cli {

using Writer = std::function<void(std::ostream&)>;

// Replaces a file in one step, but never a capture. Throws Error, which names the path.
void WriteFile(const std::filesystem::path& path, const Writer& write);

}  // namespace tfmon::cli
