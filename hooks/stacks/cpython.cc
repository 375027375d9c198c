#include "hooks/stacks/cpython.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#define XXH_INLINE_ALL
#define XXH_NO_STREAM
#include <xxhash.h>

#include "buffer/format/python_frame.h"
#include "hooks/process/monitor.h"
#include "hooks/stacks/python_lines.h"

namespace tfmon {

constinit CPython g_cpython;

namespace {

using python::kAbsent;
using python::Layout;

// It ends the search for the user's frame in a runaway recursion.
constexpr size_t kMostFramesWalked = 1024;

bool IsUsersEntry(uint64_t entry) {
  return IsUsersPythonFile(FileInNames(g_recorder.storage.Blob(PythonFrame::Of(entry).names)));
}

template <class Value = const char*>
Value At(const void* structure, size_t offset) {
  Value value;
  std::memcpy(&value, static_cast<const char*>(structure) + offset, sizeof value);
  return value;
}

struct Version {
  int major_and_minor = 0;
  bool is_final = true;  // Layouts are fixed only from the first release on.
};

Version VersionOf(const LoadedObject& object) {
  if (const void* version = object.AddressOf("Py_Version")) {
    const auto hex = At<unsigned long>(version, 0);
    return {static_cast<int>(hex >> 16), (hex & 0xF0) == 0xF0};
  }
  return {object.FindSymbol("Py_NewRef") != nullptr ? 0x30A : 0};
}

// A program that names the type has its own copy, which the interpreter then uses too.
const void* CodeTypeOf(const LoadedObject& object, LoadedObjects objects) {
  const auto program = std::find_if(objects.begin(), objects.end(),
                                    [](const LoadedObject& other) { return other.IsProgram(); });
  const void* copy = program != objects.end() ? program->AddressOf("PyCode_Type") : nullptr;
  return copy != nullptr ? copy : object.AddressOf("PyCode_Type");
}

// A free-threaded build has larger objects, so the size is not where it is looked for.
const Layout* LayoutOf(Version version, const void* code_type) {
  const auto* layout =
      std::find_if(python::kLayouts.begin(), python::kLayouts.end(), [&](const Layout& known) {
        return version.major_and_minor >= 0x300 + known.minor &&
               version.major_and_minor <= 0x300 + known.last_minor && version.is_final &&
               code_type != nullptr &&
               At<size_t>(code_type, python::kBasicSizeInType) == known.code_bytes;
      });
  return layout != python::kLayouts.end() ? layout : nullptr;
}

// The most bytes that it writes are four. Python keeps a file name's stray bytes as surrogates.
char* AppendUtf8(uint32_t character, char* out) {
  const bool is_byte = character < 0x80 || (character >= 0xDC80 && character <= 0xDCFF);
  const int trailing = is_byte ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  *out++ = static_cast<char>((is_byte ? 0 : 0xFF80 >> trailing) | character >> 6 * trailing);
  for (int index = trailing; index-- > 0;)
    *out++ = static_cast<char>(0x80 | (character >> 6 * index & 0x3F));
  return out;
}

}  // namespace

void CPython::LookAt(const LoadedObject& object, LoadedObjects objects) {
  void* thread_state = object.AddressOf("PyGILState_GetThisThreadState");
  void* is_initialized = thread_state != nullptr ? object.AddressOf("Py_IsInitialized") : nullptr;
  if (is_initialized == nullptr || IsFound()) return;
  const Version version = VersionOf(object);
  const void* code_type = CodeTypeOf(object, objects);
  const Layout* layout = LayoutOf(version, code_type);
  if (layout == nullptr) {
    if (Fact* fact = g_recorder.catalog.FindFact(FactKey::kUnreadPython))
      fact->value.Set(version.major_and_minor);
    return;
  }
  const std::string_view name =
      object.IsProgram() ? program_invocation_short_name : object.FileName();
  const Lock lock(mutex_);
  object_ = object;
  own_code_ = name.starts_with("python") || name.starts_with("libpython") ? object.extent()
                                                                          : AddressRange{};
  code_type_ = code_type;
  is_initialized_ = reinterpret_cast<decltype(is_initialized_)>(is_initialized);
  thread_state_ = reinterpret_cast<decltype(thread_state_)>(thread_state);
  gil_holder_ =
      reinterpret_cast<decltype(gil_holder_)>(object.AddressOf("_PyThreadState_UncheckedGet"));
  Store(layout_, layout);
}

bool CPython::IsFound() const { return Load(layout_) != nullptr; }

void CPython::WaitForReaders() {
  if (IsFound()) const Lock lock(mutex_);
}

void CPython::ForgetIfUnloaded() {
  if (!IsFound()) return;
  const Lock lock(mutex_);
  if (object_ && !object_->IsLoaded()) Store(layout_, nullptr);
}

AddressRange CPython::extent() {
  const Lock lock(mutex_);
  return object_ ? object_->extent() : AddressRange{};
}

AddressRange CPython::own_code() {
  const Lock lock(mutex_);
  return own_code_;
}

// CPython goes on returning a state that another thread has deleted, so a state on the heap is
// copied before it is believed. The main thread's is in the interpreter's own data from 3.11 on.
const char* CPython::FindThreadState(python::Memory& memory) const {
  if (layout_ == nullptr || g_monitor.objects.IsClosing() || is_initialized_() == 0) return nullptr;
  const char* state = thread_state_();
  if (state == nullptr) return nullptr;
  const bool has_status = layout_->thread_status != kAbsent;
  const bool is_gil_holder = !has_status && gil_holder_ != nullptr && gil_holder_() == state;
  const char* copy =
      object_->extent().Contains(state) ? state : memory.View(state, python::kThreadStateBytes);
  if (copy == nullptr) return nullptr;
  const pthread_t self = pthread_self();
  if (At<pthread_t>(copy, thread_id_offset_) != self) {
    const void* id = memmem(copy, python::kThreadStateBytes, &self, sizeof self);
    if (id == nullptr) return nullptr;
    thread_id_offset_ = static_cast<const char*>(id) - copy;
  }
  // The next bit is set only by some releases, and those after it only as the state ends.
  constexpr uint32_t kOptionalBit = 0b100000;
  if (is_gil_holder || (has_status && (At<uint32_t>(copy, layout_->thread_status) &
                                       ~kOptionalBit) == python::kActiveStatus)) {
    memory.NoteGilIsHeld();
  }
  return state;
}

// on_frame(code, offset) returns whether to go on. on_evaluator(height) follows the frames that one
// call of the evaluator runs.
template <class OnFrame, class OnEvaluator>
void CPython::Walk(python::Memory& memory, OnFrame on_frame, OnEvaluator on_evaluator) const {
  const char* thread = FindThreadState(memory);
  if (thread == nullptr) return;
  const Layout& layout = *layout_;
  const auto pointer_in = [&](const char* structure, size_t offset) {
    return structure != nullptr && offset != kAbsent ? memory.Field(structure, offset) : nullptr;
  };
  const char* cframe = pointer_in(thread, layout.thread_cframe);
  const char* next = layout.cframe_frame != kAbsent ? pointer_in(cframe, layout.cframe_frame)
                                                    : pointer_in(thread, layout.thread_frame);
  for (size_t count = 0; next != nullptr && count < kMostFramesWalked; ++count) {
    // All of a frame's fields are read first, so that one copy serves them.
    const char* frame = std::exchange(next, memory.Field(next, layout.previous));
    if (layout.owner != kAbsent &&
        memory.Field<uint8_t>(frame, layout.owner) >= python::kEvaluatorOwner) {
      on_evaluator(reinterpret_cast<uintptr_t>(frame));
      continue;
    }
    const bool is_entry =
        layout.is_entry == kAbsent || memory.Field<uint8_t>(frame, layout.is_entry) != 0;
    // From 3.14 the low bits tell whether the reference is counted.
    const uintptr_t start = memory.Field<uintptr_t>(frame, layout.code) & ~uintptr_t{3};
    const int offset = layout.minor == 10
                           ? 2 * memory.Field<int>(frame, layout.instruction)
                           : static_cast<int>(memory.Field<uintptr_t>(frame, layout.instruction) -
                                              start - layout.code_bytes);
    const auto* code = reinterpret_cast<const char*>(start);
    // From 3.13 the only code in the interpreter's own image is that of the frame which it pushes
    // beneath an __init__. That frame is in no file, and Python's tracebacks leave it out too.
    if (layout.minor >= 13 && object_->extent().Contains(code)) continue;
    if (pointer_in(code, python::kTypeInObject) != code_type_ || !on_frame(code, offset)) return;
    if (layout.owner == kAbsent && cframe != nullptr && is_entry) {
      on_evaluator(reinterpret_cast<uintptr_t>(cframe));
      cframe = memory.Field(cframe, layout.cframe_previous);
    }
  }
}

// Gives the text as UTF-8, which lasts until the next read. Of a text that is too long it gives the
// end. Only text that is not ASCII is copied.
std::string_view CPython::TextOf(python::Memory& memory, const char* string) {
  const auto state = memory.Field<uint8_t>(string, python::kStateInString);
  const size_t width = state >> 2 & 7;
  const bool is_compact = (state & 0x20) != 0;
  const bool is_ascii = (state & 0x40) != 0;
  const auto whole_length = memory.Field<size_t>(string, python::kLengthInString);
  const size_t length = std::min(whole_length, is_ascii ? text_.size() : text_.size() / 4);
  const char* start = string + (is_ascii ? layout_->ascii_text : layout_->other_text);
  const bool is_known = is_compact && (width == 1 || width == 2 || width == 4);
  const char* text =
      is_known ? memory.View(start + (whole_length - length) * width, length * width) : nullptr;
  if (text == nullptr) return "?";
  if (is_ascii) return {text, length};
  char* end = text_.data();
  for (size_t index = 0; index < length; ++index) {
    end = AppendUtf8(width == 1   ? At<uint8_t>(text, index)
                     : width == 2 ? At<uint16_t>(text, 2 * index)
                                  : At<uint32_t>(text, 4 * index),
                     end);
  }
  return {text_.data(), end};
}

uint64_t CPython::EntryOf(python::Memory& memory, const char* code, int offset) {
  const Layout& layout = *layout_;
  const std::array strings{memory.Field(code, layout.function), memory.Field(code, layout.file)};
  const int first_line = memory.Field<int>(code, layout.first_line);
  const char* table = memory.Field(code, layout.line_table);
  const auto table_bytes = memory.Field<size_t>(table, python::kLengthInBytes);
  uint64_t hash = static_cast<uint64_t>(first_line) << 32 | static_cast<uint32_t>(offset);
  for (const char* string : strings) {
    const std::string_view text = TextOf(memory, string);
    hash = XXH3_64bits_withSeed(text.data(), text.size(), hash);
  }
  const auto* content =
      reinterpret_cast<const uint8_t*>(memory.View(table + python::kContentInBytes, table_bytes));
  const std::span lines(content, content != nullptr ? table_bytes : 0);
  // A seed would make the hash of a long table much slower.
  return memo_.Get(hash ^ XXH3_64bits(lines.data(), lines.size()), [&] {
    const int line = python::LineAt(layout.minor, lines, first_line, offset);
    char* end = names_.data();
    for (const char* string : strings) {
      end = std::ranges::copy(TextOf(memory, string), end).out;
      *end++ = '\0';
    }
    return PythonFrame{g_recorder.catalog.Intern({names_.data(), end - 1}), std::max(line, 0)}
        .Entry();
  });
}

CPython::FileKind CPython::KindOfFile(python::Memory& memory, const char* code) {
  const std::string_view file = TextOf(memory, memory.Field(code, layout_->file));
  return static_cast<FileKind>(memo_.Get(XXH3_64bits(file.data(), file.size()), [&] {
    if (file.starts_with("<frozen importlib")) return kImporters;
    return IsUsersPythonFile(file) ? kUsers : kLibrarys;
  }));
}

template <class IsLast>
std::span<CPython::Frame> CPython::CopyFrames(python::Memory& memory, std::span<Frame> room,
                                              size_t skipped, IsLast is_last) {
  size_t depth = 0;
  size_t count = 0;
  size_t placed = 0;
  Walk(
      memory,
      [&](const char* code, int offset) {
        if (depth++ < skipped) return true;
        room[count++] = {EntryOf(memory, code, offset), UINTPTR_MAX};
        return count < room.size() && !is_last(room.first(count));
      },
      [&](uintptr_t height) {
        while (placed < count) room[placed++].height = height;
      });
  return room.first(count);
}

std::span<CPython::Frame> CPython::ReadFrames(std::span<Frame> room) {
  const Lock lock(mutex_);
  python::Memory memory;
  return CopyFrames(memory, room, 0, [](std::span<const Frame>) { return false; });
}

std::span<CPython::Frame> CPython::ReadFramesForSample(std::span<Frame> room) {
  constexpr size_t kMostCopiedFrames = 24;
  const Lock lock(mutex_);
  python::Memory memory;
  size_t depth = 0;
  size_t skipped = 0;
  Walk(
      memory,
      [&](const char* code, int /*offset*/) {
        if (!memory.holds_gil()) return false;
        const FileKind kind = KindOfFile(memory, code);
        ++depth;
        if (kind == kImporters) skipped = depth;
        if (kind == kUsers && depth > skipped + room.size()) skipped = depth - room.size() / 2;
        return kind != kUsers;
      },
      [](uintptr_t /*height*/) {});
  return CopyFrames(memory, room, skipped, [&](std::span<const Frame> frames) {
    return !memory.holds_gil() && frames.size() > 1 &&
           (frames.size() == kMostCopiedFrames || IsUsersEntry(frames[frames.size() - 2].entry));
  });
}

uint64_t CPython::ReadUsersFrame() {
  const Lock lock(mutex_);
  python::Memory memory;
  std::pair<const char*, int> chosen;
  Walk(
      memory,
      [&](const char* code, int offset) {
        const bool is_users = KindOfFile(memory, code) == kUsers;
        if (is_users || chosen.first == nullptr) chosen = {code, offset};
        return !is_users;
      },
      [](uintptr_t /*height*/) {});
  return chosen.first != nullptr ? EntryOf(memory, chosen.first, chosen.second) : 0;
}

}  // namespace tfmon
