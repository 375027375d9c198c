#include "hooks/elf/loaded_object.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace tfmon {
namespace {

#if defined(__x86_64__)
constexpr unsigned kJumpSlot = R_X86_64_JUMP_SLOT;
constexpr unsigned kGlobalData = R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
constexpr unsigned kJumpSlot = R_AARCH64_JUMP_SLOT;
constexpr unsigned kGlobalData = R_AARCH64_GLOB_DAT;
#elif defined(__arm__)
constexpr unsigned kJumpSlot = R_ARM_JUMP_SLOT;
constexpr unsigned kGlobalData = R_ARM_GLOB_DAT;
#else
#error "tfmon supports x86-64, aarch64 and 32-bit Arm"
#endif

constexpr bool kIs64Bit = sizeof(void*) == 8;

uint32_t GnuHash(std::string_view name) {
  uint32_t hash = 5381;
  for (const unsigned char letter : name) hash = hash * 33 + letter;
  return hash;
}

}  // namespace

LoadedObject::LoadedObject(const dl_phdr_info& info)
    : name_(info.dlpi_name != nullptr ? info.dlpi_name : ""),
      bias_(info.dlpi_addr),
      segments_(info.dlpi_phdr, info.dlpi_phnum) {
  for (const Segment& segment : segments_) {
    if (segment.p_type == PT_LOAD) {
      if (extent_.end == 0) extent_.begin = RangeOf(segment).begin;
      extent_.end = RangeOf(segment).end;
    } else if (segment.p_type == PT_DYNAMIC) {
      ReadDynamicSection(reinterpret_cast<const ElfW(Dyn)*>(RangeOf(segment).begin));
    }
  }
}

void LoadedObject::ReadDynamicSection(const ElfW(Dyn) * entries) {
  const auto value = [&](ElfW(Sxword) tag) -> uintptr_t {
    for (const auto* entry = entries; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  };
  // The loader adds the bias in place, except where the section is read-only, as in the vDSO.
  const auto address = [&](ElfW(Sxword) tag) {
    const uintptr_t found = value(tag);
    return found != 0 && found < bias_ ? found + bias_ : found;
  };
  const auto relocations = [&](ElfW(Sxword) tag, ElfW(Sxword) size_tag) {
    return std::span(reinterpret_cast<const Relocation*>(address(tag)),
                     value(size_tag) / sizeof(Relocation));
  };
  symbols_ = reinterpret_cast<Symbol*>(address(DT_SYMTAB));
  strings_ = reinterpret_cast<const char*>(address(DT_STRTAB));
  gnu_hash_ = reinterpret_cast<const uint32_t*>(address(DT_GNU_HASH));
  calls_ = relocations(DT_JMPREL, DT_PLTRELSZ);
  data_ = kIs64Bit ? relocations(DT_RELA, DT_RELASZ) : relocations(DT_REL, DT_RELSZ);
  data_ =
      data_.subspan(std::min<size_t>(data_.size(), value(kIs64Bit ? DT_RELACOUNT : DT_RELCOUNT)));
}

AddressRange LoadedObject::RangeOf(const Segment& segment) const {
  return {bias_ + segment.p_vaddr, bias_ + segment.p_vaddr + segment.p_memsz};
}

const LoadedObject::Segment* LoadedObject::LoadSegmentAt(uintptr_t address) const {
  if (!extent_.Contains(address)) return nullptr;
  for (const Segment& segment : segments_) {
    if (segment.p_type == PT_LOAD && RangeOf(segment).Contains(address)) return &segment;
  }
  return nullptr;
}

AddressRange LoadedObject::Relro() const {
  for (const Segment& segment : segments_) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    const AddressRange range = RangeOf(segment);
    // Some linkers pad the range beyond what is mapped.
    const Segment* load = LoadSegmentAt(range.begin);
    if (load != nullptr) return {range.begin, std::min(range.end, RangeOf(*load).end)};
  }
  return {};
}

AddressRange LoadedObject::AnonymousData() const {
  const Segment* last = LoadSegmentAt(extent_.end - 1);
  if (last == nullptr) return {};
  return {RoundUpToPages(RangeOf(*last).begin + last->p_filesz), RoundUpToPages(extent_.end)};
}

std::string_view LoadedObject::BuildId() const {
  for (const Segment& segment : segments_) {
    const AddressRange range = RangeOf(segment);
    if (segment.p_type != PT_NOTE || LoadSegmentAt(range.begin) == nullptr) continue;
    const uintptr_t alignment = segment.p_align == 8 ? 8 : 4;
    for (uintptr_t at = range.begin; at + sizeof(ElfW(Nhdr)) <= range.end;) {
      const auto& note = *reinterpret_cast<const ElfW(Nhdr)*>(at);
      const uintptr_t content = (at + sizeof note + note.n_namesz + alignment - 1) & -alignment;
      if (content + note.n_descsz > range.end) break;
      if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
          std::memcmp(&note + 1, "GNU", sizeof "GNU") == 0) {
        return {reinterpret_cast<const char*>(content), note.n_descsz};
      }
      at = (content + note.n_descsz + alignment - 1) & -alignment;
    }
  }
  return {};
}

LoadedObject::Symbol* LoadedObject::FindSymbol(std::string_view name) const {
  if (gnu_hash_ == nullptr || gnu_hash_[0] == 0) return nullptr;
  const uint32_t bucket_count = gnu_hash_[0];
  const uint32_t first_hashed = gnu_hash_[1];
  const uint32_t* buckets = gnu_hash_ + 4 + gnu_hash_[2] * (sizeof(void*) / 4);
  const uint32_t* chain = buckets + bucket_count;
  const uint32_t hash = GnuHash(name);
  uint32_t index = buckets[hash % bucket_count];
  if (index == 0 || index < first_hashed) return nullptr;
  for (;; ++index) {
    const uint32_t link = chain[index - first_hashed];
    Symbol& symbol = symbols_[index];
    if ((link | 1) == (hash | 1) && symbol.st_shndx != SHN_UNDEF &&
        name == strings_ + symbol.st_name) {
      return &symbol;
    }
    if ((link & 1) != 0) return nullptr;
  }
}

const char* LoadedObject::ImportedBy(const Relocation& relocation) const {
  const uint64_t info = relocation.r_info;
  const auto type = kIs64Bit ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info);
  if (type != kJumpSlot && type != kGlobalData) return nullptr;
  const Symbol& symbol = symbols_[kIs64Bit ? ELF64_R_SYM(info) : ELF32_R_SYM(info)];
  return symbol.st_shndx == SHN_UNDEF ? strings_ + symbol.st_name : nullptr;
}

bool LoadedObject::Patch(std::span<void* const> places, const void* value) const {
  const auto [lowest, highest] = std::minmax_element(places.begin(), places.end());
  const auto address = reinterpret_cast<uintptr_t>(*lowest);
  const Segment* segment = LoadSegmentAt(address);
  if (segment == nullptr) return false;
  int protection = PROT_READ | ((segment->p_flags & PF_X) != 0 ? PROT_EXEC : 0) |
                   ((segment->p_flags & PF_W) != 0 ? PROT_WRITE : 0);
  for (const Segment& relro : segments_) {
    // The loader rounds both ends down.
    const AddressRange pages{RangeOf(relro).begin & -PageBytes(),
                             RangeOf(relro).end & -PageBytes()};
    if (relro.p_type == PT_GNU_RELRO && pages.Contains(address)) protection = PROT_READ;
  }
  void* page = reinterpret_cast<void*>(address & -PageBytes());
  const size_t bytes = static_cast<char*>(*highest) + sizeof value - static_cast<char*>(page);
  const bool is_protected = (protection & PROT_WRITE) == 0;
  if (is_protected && mprotect(page, bytes, protection | PROT_WRITE) != 0) return false;
  for (void* place : places)
    __atomic_store_n(static_cast<const void**>(place), value, __ATOMIC_RELEASE);
  if (is_protected) mprotect(page, bytes, protection);
  return true;
}

AddressRange ExtentOfObjectAt(const void* address) {
  AddressRange extent;
  ForEachLoadedObject([&](const LoadedObject& object) {
    if (object.extent().Contains(address)) extent = object.extent();
  });
  return extent;
}

}  // namespace tfmon
