#include "hooks/inspect/target/core.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <map>

#include "buffer/os/file_version.h"

namespace tfmon::inspect {
namespace {

// This is NT_FILE, which the headers of glibc 2.17 lack.
constexpr uint32_t kFileNote = 0x46494c45;

// No program has addresses above this. Keeping to it also keeps sums of sizes from overflowing.
constexpr uint64_t kEndOfAddresses = uint64_t{1} << 57;
constexpr uint64_t kSmallestPageBytes = 4096;

// The bytes of a segment that the file holds.
struct StoredSegment {
  Range range;
  uint64_t offset = 0;
};

class CoreFile final : public Target {
 public:
  CoreFile(const std::string& path, const ShowProgress& show_progress)
      : path_(path), file_(path.c_str(), O_RDONLY) {
    if (!file_.IsOpen()) throw TargetError("cannot open " + path + ": " + std::strerror(errno));
    const Stat status = file_.Status().value_or(Stat{});
    if (!S_ISREG(status.st_mode)) Refuse("is not a core file, nor any regular file");
    file_bytes_ = status.st_size;
    identity_.unix_nanoseconds = FileVersion::Of(status).modified_nanoseconds;
    identity_.program = "core";

    elf_version(EV_CURRENT);
    const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file_.number(), ELF_C_READ, nullptr),
                                                  elf_end);
    std::vector<GElf_Phdr> segments = ReadSegments(elf.get());
    for (const GElf_Phdr& segment : segments) {
      if (segment.p_type == PT_NOTE) ReadNotes(elf.get(), segment);
    }
    std::ranges::sort(segments, {}, &GElf_Phdr::p_vaddr);
    ListRegions(segments);
    FindWrittenPages(show_progress);
  }

  // A file that has been written since the core holds other bytes than the program saw.
  std::string PathOf(const TargetRegion& region) const override {
    Stat status{};
    const bool is_unchanged =
        stat64(region.name.c_str(), &status) == 0 &&
        FileVersion::Of(status).modified_nanoseconds <= identity_.unix_nanoseconds;
    return is_unchanged ? region.name : "";
  }

 private:
  [[noreturn]] void Refuse(const std::string& reason) const {
    throw TargetError(path_ + ' ' + reason);
  }
  [[noreturn]] void RefuseAsDamaged(const std::string& what) const {
    Refuse("is a damaged core: " + what);
  }

  void RefuseIfCompressed() const {
    std::array<char, 4> start{};
    file_.Read(start.data(), start.size(), 0);
    const std::string_view magic(start.data(), start.size());
    // These are the first bytes of zstd, lz4, xz and gzip.
    for (const char* known : {"\x28\xB5\x2F\xFD", "\x04\x22\x4D\x18", "\xFD\x37\x7A", "\x1F\x8B"}) {
      if (magic.starts_with(known))
        Refuse("is compressed; unpack it first, as with 'coredumpctl dump --output FILE'");
    }
  }

  std::vector<GElf_Phdr> ReadSegments(Elf* elf) {
    GElf_Ehdr header{};
    if (gelf_getehdr(elf, &header) == nullptr || header.e_type != ET_CORE) {
      RefuseIfCompressed();
      Refuse("is not a core file. A raw dump of RAM needs --model and --address");
    }
    if (header.e_ident[EI_DATA] != ELFDATA2LSB) Refuse("is the core of a big-endian machine");
    identity_.word_bytes = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    size_t count = 0;
    if (elf_getphdrnum(elf, &count) != 0 || count < header.e_phnum ||
        count > file_bytes_ / sizeof(Elf32_Phdr))
      RefuseAsDamaged("its table of segments is cut short");
    std::vector<GElf_Phdr> segments(count);
    uint64_t all_bytes = 0;
    for (size_t index = 0; index < count; ++index) {
      GElf_Phdr& segment = segments[index];
      if (gelf_getphdr(elf, static_cast<int>(index), &segment) == nullptr)
        RefuseAsDamaged("its table of segments is cut short");
      if (segment.p_filesz == 0) continue;
      if (segment.p_offset > file_bytes_ || segment.p_filesz > file_bytes_ - segment.p_offset) {
        Refuse("is a truncated core: it ends after " + std::to_string(file_bytes_) +
               " bytes, before all of its segments. A full disk or 'ulimit -c' can cause that");
      }
      // This bounds the work by the size of the file.
      all_bytes += segment.p_filesz;
      if (all_bytes > file_bytes_) RefuseAsDamaged("segments share bytes");
    }
    return segments;
  }

  void ReadNotes(Elf* elf, const GElf_Phdr& segment) {
    Elf_Data* notes = elf_getdata_rawchunk(elf, static_cast<int64_t>(segment.p_offset),
                                           segment.p_filesz, ELF_T_NHDR);
    if (notes == nullptr) RefuseAsDamaged("its notes cannot be read");
    const std::string_view bytes(static_cast<const char*>(notes->d_buf), notes->d_size);
    for (size_t next = 0; next < bytes.size();) {
      GElf_Nhdr note{};
      size_t name = 0;
      size_t content = 0;
      next = gelf_getnote(notes, next, &note, &name, &content);
      if (next == 0) RefuseAsDamaged("a note is cut short");
      if (!bytes.substr(name, note.n_namesz).starts_with("CORE")) continue;
      const std::string_view text = bytes.substr(content, note.n_descsz);
      if (note.n_type == kFileNote) ReadFileNote(text);
      if (note.n_type == NT_PRPSINFO) ReadProcessNote(text);
      if (note.n_type == NT_AUXV) in_stack_ = ReadAuxiliaryVector(text);
    }
  }

  // The note differs between machines, but ends in four ids, the name and the arguments.
  void ReadProcessNote(std::string_view note) {
    constexpr size_t kIdBytes = 16;
    constexpr size_t kNameBytes = 16;
    constexpr size_t kArgumentBytes = 80;
    if (note.size() < kIdBytes + kNameBytes + kArgumentBytes)
      RefuseAsDamaged("a note is cut short");
    note.remove_prefix(note.size() - (kIdBytes + kNameBytes + kArgumentBytes));
    const auto text_of = [](std::string_view field) { return field.substr(0, field.find('\0')); };
    identity_.pid = WordAt(note, 0, sizeof(uint32_t));
    identity_.program = text_of(note.substr(kIdBytes, kNameBytes));
    identity_.command_line = text_of(note.substr(kIdBytes + kNameBytes));
  }

  // The note has a count and a unit, three words for each mapping, and then their paths.
  void ReadFileNote(std::string_view note) {
    const auto word = [&](size_t index) { return WordAt(note, index, identity_.word_bytes); };
    const uint64_t count = word(0);
    const uint64_t words = note.size() / identity_.word_bytes;
    if (words < 2 || count > (words - 2) / 3) RefuseAsDamaged("its list of files is cut short");
    std::string_view paths = note.substr((2 + 3 * count) * identity_.word_bytes);
    for (size_t first = 2; first < 2 + 3 * count; first += 3) {
      const size_t length = paths.find('\0');
      if (length == std::string_view::npos) RefuseAsDamaged("its list of files is cut short");
      listed_[word(first)] = {.range = {word(first), word(first + 1)},
                              .name = std::string(paths.substr(0, length)),
                              .file_offset = word(first + 2) * word(1)};
      paths.remove_prefix(length + 1);
    }
  }

  // gcore writes no segment for a file's mapping that the program has not changed.
  void ListRegions(std::span<const GElf_Phdr> segments) {
    uint64_t previous_end = 0;
    for (const GElf_Phdr& segment : segments) {
      if (segment.p_type != PT_LOAD || segment.p_memsz == 0 || segment.p_vaddr >= kEndOfAddresses)
        continue;
      if (segment.p_filesz > segment.p_memsz || segment.p_memsz > kEndOfAddresses)
        RefuseAsDamaged("a segment has an impossible size");
      if (segment.p_vaddr < previous_end) RefuseAsDamaged("its segments overlap");
      previous_end = segment.p_vaddr + segment.p_memsz;
      TargetRegion& region = listed_[segment.p_vaddr];
      region.range = {segment.p_vaddr, std::max(region.range.end, previous_end)};
      region.is_accessible = (segment.p_flags & (PF_R | PF_W | PF_X)) != 0;
      region.is_writable = (segment.p_flags & PF_W) != 0;
      if (region.range.Contains(in_stack_) && region.name.empty()) region.name = "[stack]";
      if (segment.p_filesz != 0)
        stored_.push_back(
            {{segment.p_vaddr, segment.p_vaddr + segment.p_filesz}, segment.p_offset});
    }
    if (stored_.empty()) RefuseAsDamaged("it holds no memory");
    for (auto& [begin, region] : listed_) {
      const uint64_t end = region.range.end;
      if (end <= begin || end > kEndOfAddresses || (begin | end) % kSmallestPageBytes != 0)
        RefuseAsDamaged("a mapping has an impossible address");
      if (!regions_.empty() && begin < regions_.back().range.end)
        RefuseAsDamaged("its mappings overlap");
      region.is_shared =
          region.name.starts_with("/dev/zero") || region.name.starts_with("/dev/shm/");
      regions_.push_back(std::move(region));
    }
    listed_.clear();
  }

  void FindWrittenPages(const ShowProgress& show_progress) {
    static constexpr std::array<char, kSmallestPageBytes> kZeros{};
    std::vector<char> buffer(64 * kSmallestPageBytes);
    uint64_t done = 0;
    for (const StoredSegment& segment : stored_) {
      TargetRegion& region = regions_[RegionAt(segment.range.begin) - regions_.data()];
      // A core also has the first page of each library, which the program has not written.
      if (region.IsFile() && !region.is_writable && region.file_offset == 0) continue;
      for (uint64_t at = segment.range.begin; at < segment.range.end; at += buffer.size()) {
        const size_t bytes = std::min<uint64_t>(buffer.size(), segment.range.end - at);
        if (!file_.Read(buffer.data(), bytes, segment.offset + (at - segment.range.begin)))
          Refuse("could not be read to its end");
        for (size_t page = 0; page + kZeros.size() <= bytes; page += kZeros.size()) {
          if (std::memcmp(&buffer[page], kZeros.data(), kZeros.size()) != 0)
            resident_.Append({at + page, at + page + kZeros.size()});
        }
        show_progress(done += bytes, file_bytes_);
      }
      // A core has all of a file's mapping once one page of it has been written.
      if (!region.IsFile())
        region.resident_bytes = region.anonymous_bytes = resident_.BytesIn(region.range);
    }
  }

  Stretch ReadStored(Range range, std::byte* out) const override {
    const auto next = std::partition_point(stored_.begin(), stored_.end(), [&](const auto& one) {
      return one.range.end <= range.begin;
    });
    if (next == stored_.end()) return {range.end - range.begin, false};
    if (next->range.begin > range.begin)
      return {std::min(range.end, next->range.begin) - range.begin, false};
    const uint64_t bytes = range.CutTo(next->range).size();
    const bool is_read = file_.Read(out, bytes, next->offset + (range.begin - next->range.begin));
    return {is_read ? bytes : 0, true};
  }

  // A mapping that the core leaves out may have been marked MADV_DONTDUMP.
  bool IsZeroWhereAbsent(const TargetRegion& /*region*/) const override { return false; }

  std::string path_;
  File file_;
  uint64_t file_bytes_ = 0;
  uint64_t in_stack_ = 0;
  std::map<uint64_t, TargetRegion> listed_;  // By their starts, until all are known.
  std::vector<StoredSegment> stored_;
};

}  // namespace

std::unique_ptr<Target> OpenCore(const std::string& path, const ShowProgress& show_progress) {
  return std::make_unique<CoreFile>(path, show_progress);
}

}  // namespace tfmon::inspect
