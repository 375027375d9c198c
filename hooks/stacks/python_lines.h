// Finds an instruction's line in a code object's co_linetable. CPython's own function would follow
// the object's pointers, which is safe only under the GIL.
#pragma once

#include <cstdint>
#include <span>

namespace tfmon::python {

// `offset` is in bytes, from the first instruction. Returns 0 if the instruction has no line.
int LineAt(int minor_version, std::span<const uint8_t> table, int first_line, int offset);

}  // namespace tfmon::python
