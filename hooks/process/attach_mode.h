// Which ways into a runtime tfmon may take.
#pragma once

#include <cstdint>

namespace tfmon {

enum class AttachMode : uint8_t { kAuto, kHooks, kOff };

}  // namespace tfmon
