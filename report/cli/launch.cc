// Finds the library and the program, and checks that one can be preloaded into the other.
#include "report/cli/launch.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

#include "report/cli/commands.h"
#include "report/cli/suggestions.h"
#include "report/cli/terminal.h"

#ifndef EM_RISCV
#define EM_RISCV 243
#endif

namespace tfmon::cli {
namespace {

namespace fs = std::filesystem;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::vector<std::string> Split(const std::string& list, const char* separators) {
  std::vector<std::string> items;
  for (size_t begin = 0; begin <= list.size();) {
    const size_t end = std::min(list.find_first_of(separators, begin), list.size());
    items.push_back(list.substr(begin, end - begin));
    begin = end + 1;
  }
  return items;
}

std::string Appended(const char* variable, const fs::path& directory) {
  const std::string list = Variable(variable);
  return list.empty() ? directory.string() : list + ':' + directory.string();
}

// Paths are relative to the command's directory.
std::optional<fs::path> FindOwn(const fs::path& built, const fs::path& installed) {
  const fs::path directory = fs::read_symlink("/proc/self/exe").parent_path();
  for (const fs::path& relative : {built, installed}) {
    std::error_code error;
    fs::path path = fs::canonical(directory / relative, error);
    if (!error) return path;
  }
  return std::nullopt;
}

// The directories come from Meson, absolute. Only how they stand to one another is used.
fs::path FromBindir(const fs::path& path) { return path.lexically_relative(TFMON_BINDIR); }

struct ElfFacts {
  int machine = 0;
  bool is_64_bit = false;
  std::string loader;  // Empty for a static program.
};

std::optional<ElfFacts> ReadElf(const fs::path& path) {
  elf_version(EV_CURRENT);
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  Elf* elf = elf_begin(descriptor, ELF_C_READ, nullptr);
  std::optional<ElfFacts> facts;
  if (GElf_Ehdr header; gelf_getehdr(elf, &header) != nullptr) {
    facts = {header.e_machine, header.e_ident[EI_CLASS] == ELFCLASS64};
    GElf_Phdr segment;
    for (int index = 0; gelf_getphdr(elf, index, &segment) != nullptr; ++index) {
      if (segment.p_type != PT_INTERP) continue;
      const Elf_Data* name = elf_getdata_rawchunk(elf, static_cast<int64_t>(segment.p_offset),
                                                  segment.p_filesz, ELF_T_BYTE);
      if (name != nullptr)
        facts->loader.assign(static_cast<const char*>(name->d_buf), name->d_size);
    }
  }
  elf_end(elf);
  close(descriptor);
  return facts;
}

std::string ArchitectureOf(const ElfFacts& facts) {
  const std::map<int, std::string> names = {{EM_386, "x86"},
                                            {EM_X86_64, "x86"},
                                            {EM_ARM, "Arm"},
                                            {EM_AARCH64, "Arm"},
                                            {EM_RISCV, "RISC-V"}};
  const auto name = names.find(facts.machine);
  return (facts.is_64_bit ? "64-bit " : "32-bit ") +
         (name != names.end() ? name->second : "ELF machine " + std::to_string(facts.machine));
}

bool GainsPrivileges(const fs::path& program) {
  struct stat status{};
  stat(program.c_str(), &status);
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid());
}

}  // namespace

fs::path FindLibrary() {
  const fs::path installed = FromBindir(TFMON_LIBDIR) / "libtfmon.so";
  if (auto library = FindOwn("../../shim/libtfmon.so", installed)) return *library;
  throw Error("cannot find libtfmon.so at " + installed.string() +
              " from this command; name it with --library");
}

fs::path FindProgram(const RunOptions& options) {
  const std::string& name = options.command[0];
  const auto refusal = [&](const char* problem, const std::optional<std::string>& otherwise = {}) {
    const std::optional<std::string> mend = CommandFor(options.command, options.own_words);
    return Error(name + ": " + problem + Try(mend ? mend : otherwise));
  };
  std::error_code ignored;
  if (name.find('/') == std::string::npos) {
    if (const std::optional<std::string> path = FindInPath(name)) return *path;
    throw refusal("no such program in PATH",
                  fs::is_regular_file(name, ignored) ? std::optional("./" + name) : std::nullopt);
  }
  if (!fs::exists(name, ignored)) throw refusal("no such program");
  if (fs::is_directory(name, ignored)) throw refusal("this is a directory");
  if (access(name.c_str(), X_OK) != 0)
    throw refusal("this file is not executable", "chmod +x " + ShellWord(name));
  return name;
}

std::string PreloadObstacle(const fs::path& program, const fs::path& library) {
  const std::optional<ElfFacts> ours = ReadElf(library);
  if (!ours) throw Error(library.string() + ": cannot read this as a shared library");
  const std::optional<ElfFacts> theirs = ReadElf(program);
  if (!theirs) return "";
  if (theirs->machine != ours->machine || theirs->is_64_bit != ours->is_64_bit) {
    return "is built for another architecture (" + ArchitectureOf(*theirs) +
           ") than libtfmon.so (" + ArchitectureOf(*ours) +
           "); name a matching library with --library";
  }
  const bool is_loader = fs::canonical(program).filename().string().starts_with("ld-");
  if (theirs->loader.empty() && !is_loader) {
    return "is statically linked, so no library can be preloaded into it";
  }
  if (theirs->loader.find("ld-musl") != std::string::npos)
    return "uses musl, and tfmon needs glibc";
  if (GainsPrivileges(program)) return "is set-user-ID or set-group-ID, so it ignores LD_PRELOAD";
  return "";
}

std::map<std::string, std::string> PreloadVariables(const fs::path& library) {
  std::map<std::string, std::string> variables;
  std::string preload = library;
  if (preload.find(':') != std::string::npos) {
    throw Error(preload + ": the loader cannot preload from a path with ':' in it");
  }
  // LD_PRELOAD is split at spaces and has no quoting. LD_LIBRARY_PATH is not split there.
  if (preload.find(' ') != std::string::npos) {
    preload = library.filename();
    variables["LD_LIBRARY_PATH"] = Appended("LD_LIBRARY_PATH", library.parent_path());
  }
  // tfmon comes first, so that a preloaded allocator is the next malloc and gets the calls.
  for (const std::string& other : Split(Variable("LD_PRELOAD"), ": ")) {
    if (!other.empty() && fs::path(other).filename() != library.filename()) preload += ':' + other;
  }
  variables["LD_PRELOAD"] = preload;

  const auto python = FindOwn("../../report/python", FromBindir(TFMON_DATADIR) / "tfmon/python");
  if (python) variables["PYTHONPATH"] = Appended("PYTHONPATH", *python);
  return variables;
}

Launch LaunchOf(const RunOptions& options) {
  const fs::path library = options.library.empty() ? FindLibrary() : fs::absolute(options.library);
  const fs::path program = FindProgram(options);
  if (const std::string obstacle = PreloadObstacle(program, library); !obstacle.empty()) {
    const std::string message = program.string() + " " + obstacle;
    if (!options.is_forced) throw Error(message + " (--force runs it anyway)");
    Tell(message);
  }
  return {program, PreloadVariables(library)};
}

void BecomeProgram(const RunOptions& options) {
  Launch launch = LaunchOf(options);
  launch.variables.insert(options.settings.begin(), options.settings.end());
  for (const auto& [name, value] : launch.variables) setenv(name.c_str(), value.c_str(), 1);
  std::vector<std::string> words = options.command;
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  execvp(launch.program.c_str(), argv.data());
  ThrowErrno("cannot run " + launch.program.string());
}

}  // namespace tfmon::cli
