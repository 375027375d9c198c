// Where CPython keeps what a stack needs. Offsets are in bytes, for builds with the GIL.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tfmon::python {

constexpr size_t ByWidth(size_t on_64_bits, size_t on_32_bits) {
  return sizeof(void*) == 8 ? on_64_bits : on_32_bits;
}

inline constexpr size_t kAbsent = SIZE_MAX;
inline constexpr size_t kTypeInObject = sizeof(void*);
inline constexpr size_t kBasicSizeInType = 4 * sizeof(void*);
inline constexpr size_t kLengthInString = 2 * sizeof(void*);
inline constexpr size_t kStateInString = 4 * sizeof(void*);
inline constexpr size_t kLengthInBytes = 2 * sizeof(void*);
inline constexpr size_t kContentInBytes = 4 * sizeof(void*);
// Every PyThreadState is at least this long, and has its thread's pthread_t in this part.
inline constexpr size_t kThreadStateBytes = ByWidth(224, 140);
// The status of a thread state that is initialized, bound to its thread and active.
inline constexpr uint32_t kActiveStatus = 0b11011;
// From 3.12, a frame with this owner or a later stands on the C stack for a call of the evaluator.
inline constexpr uint8_t kEvaluatorOwner = 3;

struct Layout {
  int minor;
  int last_minor = minor;  // The latest release that has kept this layout.
  // In a PyThreadState. Up to 3.12 each call of the evaluator has a CFrame on the C stack.
  size_t thread_status = kAbsent;
  size_t thread_frame = kAbsent;
  size_t thread_cframe = kAbsent;
  size_t cframe_frame = kAbsent;
  size_t cframe_previous = kAbsent;
  // In a frame.
  size_t previous;
  size_t code;
  size_t instruction;  // A pointer into the code object; in 3.10, an index.
  size_t is_entry = kAbsent;
  size_t owner = kAbsent;
  // In a code object. From 3.11 the instructions follow its fixed part.
  size_t code_bytes;
  size_t function;
  size_t file;
  size_t first_line;
  size_t line_table;
  // Where the characters of a compact string begin.
  size_t ascii_text;
  size_t other_text;
};

inline constexpr std::array kLayouts = {
    Layout{.minor = 10,
           .thread_frame = ByWidth(24, 12),
           .thread_cframe = ByWidth(48, 32),
           .cframe_previous = ByWidth(8, 4),
           .previous = ByWidth(24, 12),
           .code = ByWidth(32, 16),
           .instruction = ByWidth(96, 52),
           .code_bytes = ByWidth(176, 104),
           .function = ByWidth(112, 68),
           .file = ByWidth(104, 64),
           .first_line = ByWidth(40, 32),
           .line_table = ByWidth(120, 72),
           .ascii_text = ByWidth(48, 24),
           .other_text = ByWidth(72, 36)},
    Layout{.minor = 11,
           .thread_cframe = ByWidth(56, 40),
           .cframe_frame = ByWidth(8, 4),
           .cframe_previous = ByWidth(16, 8),
           .previous = ByWidth(48, 24),
           .code = ByWidth(32, 16),
           .instruction = ByWidth(56, 28),
           .is_entry = ByWidth(68, 36),
           .code_bytes = ByWidth(184, 116),
           .function = ByWidth(128, 88),
           .file = ByWidth(112, 80),
           .first_line = ByWidth(72, 48),
           .line_table = ByWidth(136, 92),
           .ascii_text = ByWidth(48, 24),
           .other_text = ByWidth(72, 36)},
    Layout{.minor = 12,
           .thread_status = ByWidth(24, 12),
           .thread_cframe = ByWidth(56, 40),
           .cframe_frame = 0,
           .previous = ByWidth(8, 4),
           .code = 0,
           .instruction = ByWidth(56, 28),
           .owner = ByWidth(70, 38),
           .code_bytes = ByWidth(192, 124),
           .function = ByWidth(128, 88),
           .file = ByWidth(112, 80),
           .first_line = ByWidth(68, 44),
           .line_table = ByWidth(136, 92),
           .ascii_text = ByWidth(40, 20),
           .other_text = ByWidth(56, 28)},
    Layout{.minor = 13,
           .thread_status = ByWidth(32, 16),
           .thread_frame = ByWidth(72, 52),
           .previous = ByWidth(8, 4),
           .code = 0,
           .instruction = ByWidth(56, 28),
           .owner = ByWidth(70, 38),
           .code_bytes = ByWidth(200, 124),
           .function = ByWidth(128, 88),
           .file = ByWidth(112, 80),
           .first_line = ByWidth(68, 44),
           .line_table = ByWidth(136, 92),
           .ascii_text = ByWidth(40, 20),
           .other_text = ByWidth(56, 28)},
    Layout{.minor = 14,
           .last_minor = 15,
           .thread_status = ByWidth(32, 16),
           .thread_frame = ByWidth(72, 52),
           .previous = ByWidth(8, 4),
           .code = 0,
           .instruction = ByWidth(56, 28),
           .owner = ByWidth(74, 38),
           .code_bytes = ByWidth(208, 128),
           .function = ByWidth(128, 88),
           .file = ByWidth(112, 80),
           .first_line = ByWidth(68, 44),
           .line_table = ByWidth(136, 92),
           .ascii_text = ByWidth(40, 20),
           .other_text = ByWidth(56, 28)},
};

}  // namespace tfmon::python
