// Reads one library's symbols and line numbers with libdw.
#include "report/symbols/debug_file.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "report/model/frames.h"
#include "report/model/names.h"
#include "report/strings/units.h"

namespace tfmon::report {
namespace {

constexpr int kMaxScopeDepth = 256;

// The standard callback would ask the servers in DEBUGINFOD_URLS.
int FindNoDebugInfo(Dwfl_Module* /*module*/, void** /*user_data*/, const char* /*name*/,
                    Dwarf_Addr /*base*/, const char* /*file*/, const char* /*debug_link*/,
                    GElf_Word /*crc*/, char** /*found_path*/) {
  return -1;
}

constexpr Dwfl_Callbacks kLocalOnly = {.find_debuginfo = FindNoDebugInfo,
                                       .section_address = dwfl_offline_section_address};

// Opening a FIFO or a device can block or have effects, and so can reading an empty-looking file
// of /proc.
int OpenRegularFile(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
    return -1;
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

std::string Demangle(const char* name) {
  // A C function called "f" would otherwise come out as "float".
  if (!std::string_view(name).starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  return demangled ? demangled.get() : name;
}

template <class Ranges>
auto* Covering(Ranges& ranges, uint64_t address) {
  const auto after = std::partition_point(
      ranges.begin(), ranges.end(), [&](const auto& range) { return range.begin <= address; });
  return after != ranges.begin() && address < after[-1].end ? &after[-1].value : nullptr;
}

// Appends the inlined calls outermost first, and says whether the scope holds the address.
// dwarf_getscopes would miss the functions that Clang puts inside namespaces.
bool FindInlinedCalls(Dwarf_Die* scope, uint64_t address, int depth,
                      std::vector<Dwarf_Die>& calls) {
  if (depth > kMaxScopeDepth) return false;
  Dwarf_Die child;
  for (int end = dwarf_child(scope, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if (dwarf_haspc(&child, address) > 0) {
      if (tag == DW_TAG_inlined_subroutine) calls.push_back(child);
      FindInlinedCalls(&child, address, depth + 1, calls);
      return true;
    }
    if (tag == DW_TAG_namespace && FindInlinedCalls(&child, address, depth + 1, calls)) return true;
  }
  return false;
}

void SetFunction(Frame& frame, const char* symbol) {
  if (symbol == nullptr) return;
  frame.symbol = symbol;
  frame.function = Demangle(symbol);
}

const char* SymbolOf(Dwarf_Die* call) {
  Dwarf_Attribute attribute;
  const char* mangled =
      dwarf_formstring(dwarf_attr_integrate(call, DW_AT_linkage_name, &attribute));
  return mangled != nullptr ? mangled : dwarf_diename(call);
}

Frame CallerOf(Dwarf_Die* call, Dwarf_Die* unit) {
  Dwarf_Attribute attribute;
  Dwarf_Word file_index = 0;
  Dwarf_Word line = 0;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file_index) != 0 ||
      dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line) != 0 ||
      dwarf_getsrcfiles(unit, &files, nullptr) != 0) {
    return {};
  }
  const char* file = dwarf_filesrc(files, file_index, nullptr, nullptr);
  return file != nullptr ? Frame{.file = file, .line = static_cast<int>(line)} : Frame{};
}

}  // namespace

std::unique_ptr<DebugFile> DebugFile::Open(const std::string& path) {
  auto file = std::make_unique<DebugFile>();
  file->session_.reset(dwfl_begin(&kLocalOnly));
  const int descriptor = file->session_ ? OpenRegularFile(path) : -1;
  if (descriptor < 0) return nullptr;
  // On success the session owns the descriptor.
  file->module_ = dwfl_report_elf(file->session_.get(), "", path.c_str(), descriptor, /*base=*/0,
                                  /*add_p_vaddr=*/true);
  if (file->module_ == nullptr) {
    close(descriptor);
    return nullptr;
  }
  dwfl_report_end(file->session_.get(), nullptr, nullptr);
  return file;
}

std::string DebugFile::BuildId() const {
  const unsigned char* bits = nullptr;
  GElf_Addr address = 0;
  const int size = dwfl_module_build_id(module_, &bits, &address);
  return FormatHexBytes(
      {reinterpret_cast<const char*>(bits), static_cast<size_t>(std::max(size, 0))});
}

uint64_t DebugFile::EndAddress() const {
  Dwarf_Addr end = 0;
  dwfl_module_info(module_, nullptr, nullptr, &end, nullptr, nullptr, nullptr, nullptr);
  return end;
}

void DebugFile::Index() {
  is_indexed_ = true;
  const int symbol_count = dwfl_module_getsymtab(module_);
  for (int index = 0; index < symbol_count; ++index) {
    GElf_Sym symbol;
    GElf_Addr begin = 0;
    const char* name =
        dwfl_module_getsym_info(module_, index, &symbol, &begin, nullptr, nullptr, nullptr);
    if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0) {
      functions_.push_back({begin, begin + symbol.st_size, name});
    }
  }
  Dwarf_Addr bias = 0;
  for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
    Dwarf_Addr base = 0;
    Dwarf_Addr begin = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(unit, next, &base, &begin, &end)) > 0;) {
      // The linker moves the functions that it discards to address 0.
      if (begin != 0 && begin < end) units_.push_back({begin, end, *unit});
    }
  }
  const auto by_begin = [](const auto& left, const auto& right) {
    return left.begin < right.begin;
  };
  // The sort is stable, so that of several aliases the global one, which comes last, is found.
  std::stable_sort(functions_.begin(), functions_.end(), by_begin);
  std::stable_sort(units_.begin(), units_.end(), by_begin);
}

std::vector<Frame> DebugFile::FramesAt(uint64_t address) {
  if (!is_indexed_) Index();
  std::vector<Frame> frames(1);
  if (Dwarf_Die* unit = Covering(units_, address)) {
    Dwarf_Line* line = dwarf_getsrc_die(unit, address);
    if (const char* file = dwarf_linesrc(line, nullptr, nullptr)) {
      frames[0].file = file;
      dwarf_lineno(line, &frames[0].line);
    }
    std::vector<Dwarf_Die> calls;
    FindInlinedCalls(unit, address, 0, calls);
    for (; !calls.empty(); calls.pop_back()) {
      SetFunction(frames.back(), SymbolOf(&calls.back()));
      frames.back().is_inlined = true;
      frames.push_back(CallerOf(&calls.back(), unit));
    }
  }
  if (const auto* name = Covering(functions_, address)) SetFunction(frames.back(), *name);
  return frames;
}

std::string Frame::Name() const {
  return function.empty() ? ModuleAndOffset(module, offset) : function;
}

std::string Frame::Text() const {
  return line > 0 ? fmt::format("{} ({}:{})", Name(), BaseName(file), line) : Name();
}

}  // namespace tfmon::report
