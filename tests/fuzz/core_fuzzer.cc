// An input is a list of edits to a small core, which has a main heap, a thread's heap and a mapped
// chunk. The result is either refused, or gives a breakdown whose parts add up.
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "hooks/inspect/heap/breakdown.h"
#include "hooks/inspect/heap/heap_walk.h"
#include "hooks/inspect/target/core.h"
#include "tests/fuzz/require.h"

namespace {

using namespace tfmon::inspect;

constexpr uint64_t kPage = 4096;
constexpr uint64_t kLibrary = 0x10000;
constexpr uint64_t kMainHeap = 0x21000;
constexpr uint64_t kMappedChunk = 0x30000;
constexpr uint64_t kThreadHeap = 64 << 20;
constexpr uint64_t kChunks = 20;

class SampleCore {
 public:
  SampleCore() {
    constexpr size_t kNotes = 512;
    Put(0, Elf64_Ehdr{
               .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_CORE,
               .e_version = EV_CURRENT,
               .e_phoff = sizeof(Elf64_Ehdr),
               .e_ehsize = sizeof(Elf64_Ehdr),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = 5});
    size_t end = PutNote(kNotes, NT_PRPSINFO, std::vector<uint64_t>(17, 'a'));
    end = PutNote(end, NT_AUXV, {AT_PAGESZ, kPage, AT_ENTRY, kLibrary, AT_NULL, 0});
    end = PutNote(end, NT_FILE, {1, kPage, kLibrary, kLibrary + kPage, 0, '/'});
    Put(sizeof(Elf64_Ehdr),
        Elf64_Phdr{.p_type = PT_NOTE, .p_offset = kNotes, .p_filesz = end - kNotes});
    size_t index = 0;
    for (const uint64_t address : {kLibrary, kMainHeap, kMappedChunk, kThreadHeap}) {
      ++index;
      Put(sizeof(Elf64_Ehdr) + index * sizeof(Elf64_Phdr),
          Elf64_Phdr{PT_LOAD, PF_R | PF_W, index * kPage, address, 0, kPage, kPage, kPage});
    }
    PutChunks(2 * kPage, 3 * kPage);
    PutWords(3 * kPage, {0, kPage | chunk::kIsMapped});
    // The arena's first fast bin holds two chunks of the main heap, and its other bins are empty.
    constexpr uint64_t kArena = 48;
    constexpr uint64_t kFirstBin = kArena + 112;
    PutWords(4 * kPage, {kThreadHeap + kArena, 0, kPage, kPage, kPage, 0, 0, 0, kMainHeap});
    PutWords(2 * kPage + 16, {kMainHeap + 32});
    for (uint64_t bin = kFirstBin; bin < kFirstBin + 127 * 16; bin += 16)
      PutWords(4 * kPage + bin, {kThreadHeap + bin - 16, kThreadHeap + bin - 16});
    PutChunks(4 * kPage + 2256, 5 * kPage);
  }

  const std::string& bytes() const { return bytes_; }
  // Most of a core is zeros, whose change says little, so an edit names one of these places.
  const std::vector<size_t>& places() const { return places_; }

 private:
  template <class Item>
  void Put(size_t offset, const Item& item) {
    std::memcpy(&bytes_[offset], &item, sizeof item);
    for (size_t done = 0; done < sizeof item; done += 2) places_.push_back(offset + done);
  }

  void PutWords(size_t offset, const std::vector<uint64_t>& words) {
    for (size_t index = 0; index < words.size(); ++index) Put(offset + 8 * index, words[index]);
  }

  size_t PutNote(size_t offset, uint32_t type, const std::vector<uint64_t>& words) {
    Put(offset, Elf64_Nhdr{sizeof "CORE", static_cast<uint32_t>(8 * words.size()), type});
    Put(offset + sizeof(Elf64_Nhdr), "CORE");
    offset += sizeof(Elf64_Nhdr) + 8;
    PutWords(offset, words);
    return offset + 8 * words.size();
  }

  void PutChunks(size_t offset, size_t end) {
    for (size_t count = 0; count < kChunks; ++count, offset += chunk::kLeastBytes)
      PutWords(offset, {0, chunk::kLeastBytes | chunk::kPreviousInUse});
    PutWords(offset, {0, (end - offset) | chunk::kPreviousInUse});
  }

  std::string bytes_ = std::string(5 * kPage, '\0');
  std::vector<size_t> places_;
};

// Returns the number of blocks in use, or -1 if the core is refused.
int64_t Inspect(const std::string& core) {
  static const int kFile = memfd_create("core", 0);
  Require(ftruncate(kFile, 0) == 0 &&
          pwrite(kFile, core.data(), core.size(), 0) == std::ssize(core));
  const ShowProgress show_progress = [](uint64_t done, uint64_t total) { Require(done <= total); };
  std::unique_ptr<Target> target;
  try {
    target = OpenCore("/proc/self/fd/" + std::to_string(kFile), show_progress);
  } catch (const TargetError& error) {
    Require(std::strlen(error.what()) < 1000);
    return -1;
  }
  HeapIndex heap(*target);
  const WalkOutcome walk =
      WalkHeap(*target, heap, [](uint64_t, std::span<const uint64_t>) {}, show_progress);
  const tfmon::Breakdown breakdown = BreakDown(*target, heap, {}, !walk.is_broken);
  int64_t sum = 0;
  for (const tfmon::PartBytes& part : breakdown.parts) {
    Require(part.resident >= 0);
    sum += part.resident;
  }
  Require(sum == breakdown.rss_bytes && sum <= std::ssize(core));
  int64_t count = 0;
  for (const tfmon::HeldBlocks& held : SumHeldBlocks(*target, heap, {})) count += held.count;
  return count;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const SampleCore kSample;
  // Two heaps and a mapped chunk, less the two in the fast bin.
  static const bool kIsSampleRead = Inspect(kSample.bytes()) == 2 * kChunks + 1 - 2;
  Require(kIsSampleRead);
  std::string core = kSample.bytes();
  // An edit is a place and two bytes for it. A last byte that is left over cuts the file short.
  for (; size >= 4; data += 4, size -= 4) {
    const size_t place = kSample.places()[(data[0] | data[1] << 8) % kSample.places().size()];
    std::memcpy(&core[place], data + 2, 2);
  }
  if (size == 3) core.resize(core.size() * data[0] / 256);
  Inspect(core);
  return 0;
}
