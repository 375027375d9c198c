#include "hooks/elf/loaded_object.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "hooks/elf/find_object.h"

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

uint32_t SystemVHash(std::string_view name) {
  uint32_t hash = 0;
  for (const unsigned char letter : name) {
    hash = (hash << 4) + letter;
    hash = (hash ^ (hash >> 24 & 0xF0)) & 0x0FFFFFFF;
  }
  return hash;
}

// `visit` must not allocate: a fork holds the private heap's lock, and its child would inherit the
// loader's while this waits.
template <class Visit>
void ForEachUnderLoadersLock(Visit visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* context) {
        (*static_cast<Visit*>(context))(LoadedObject(*info));
        return 0;
      },
      &visit);
}

}  // namespace

LoadedObject::LoadedObject(const dl_phdr_info& info)
    : loaders_name_(info.dlpi_name),
      name_(info.dlpi_name != nullptr ? info.dlpi_name : ""),
      bias_(info.dlpi_addr),
      segments_(info.dlpi_phdr, info.dlpi_phnum) {
  for (const Segment& segment : segments_) {
    if (segment.p_type == PT_LOAD) {
      if (extent_.end == 0) extent_.begin = RangeOf(segment).begin;
      extent_.end = RangeOf(segment).end;
    } else if (segment.p_type == PT_DYNAMIC) {
      dynamic_ = reinterpret_cast<const ElfW(Dyn)*>(RangeOf(segment).begin);
      ReadDynamicSection();
    }
  }
  if (CanFindObjects()) found_ = FindObject(dynamic_);
}

std::optional<LoadedObject> LoadedObject::Of(const link_map& map, const link_map* address) {
  const auto* start = reinterpret_cast<const char*>(map.l_addr);
  if (CanFindObjects()) {
    const std::optional<FoundObject> found = FindObject(map.l_ld);
    if (!found || found->map != address) return std::nullopt;
    start = found->begin;
  }
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(start);
  if (!IsMapped(header, sizeof *header) || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      !IsMapped(start + header->e_phoff, header->e_phnum * sizeof(Segment))) {
    return std::nullopt;
  }
  const std::span segments(reinterpret_cast<const Segment*>(start + header->e_phoff),
                           header->e_phnum);
  if (std::none_of(segments.begin(), segments.end(), [&](const Segment& segment) {
        return segment.p_type == PT_DYNAMIC &&
               map.l_addr + segment.p_vaddr == reinterpret_cast<uintptr_t>(map.l_ld);
      })) {
    return std::nullopt;
  }
  return LoadedObject({map.l_addr, map.l_name, segments.data(), header->e_phnum});
}

bool LoadedObject::IsOf(const link_map& map) const {
  return map.l_addr == bias_ && map.l_ld == dynamic_ && map.l_name == loaders_name_;
}

bool LoadedObject::IsLoaded() const {
  if (IsProgram()) return true;
  if (!CanFindObjects()) return IsMapped(dynamic_, sizeof *dynamic_);
  // Another thread's dlopen lists its objects early, but these only once they are relocated.
  const std::optional<FoundObject> found = FindObject(dynamic_);
  return found && found_ && found->IsSameAs(*found_);
}

void LoadedObject::ReadDynamicSection() {
  const auto value = [&](ElfW(Sxword) tag) -> uintptr_t {
    for (const auto* entry = dynamic_; entry->d_tag != DT_NULL; ++entry) {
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
  system_v_hash_ = reinterpret_cast<const uint32_t*>(address(DT_HASH));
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

AddressRange LoadedObject::AnonymousData() const {
  const Segment* last = LoadSegmentAt(extent_.end - 1);
  if (last == nullptr) return {};
  return {RoundUpToPages(RangeOf(*last).begin + last->p_filesz), RoundUpToPages(extent_.end)};
}

AddressRange LoadedObject::UnwindTable() const {
#ifdef __arm__
  constexpr uint32_t kType = PT_ARM_EXIDX;
#else
  constexpr uint32_t kType = PT_GNU_EH_FRAME;
#endif
  for (const Segment& segment : segments_) {
    if (segment.p_type == kType) return RangeOf(segment);
  }
  return {};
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

bool LoadedObject::Defines(uint32_t index, std::string_view name) const {
  return symbols_[index].st_shndx != SHN_UNDEF && name == strings_ + symbols_[index].st_name;
}

LoadedObject::Symbol* LoadedObject::FindSymbol(std::string_view name) const {
  return gnu_hash_ != nullptr ? FindByGnuHash(name) : FindBySystemVHash(name);
}

void* LoadedObject::AddressOf(std::string_view name) const {
  const Symbol* symbol = FindSymbol(name);
  return symbol != nullptr ? reinterpret_cast<void*>(bias_ + symbol->st_value) : nullptr;
}

LoadedObject::Symbol* LoadedObject::FindBySystemVHash(std::string_view name) const {
  if (system_v_hash_ == nullptr || system_v_hash_[0] == 0) return nullptr;
  const std::span buckets(system_v_hash_ + 2, system_v_hash_[0]);
  const uint32_t* chain = buckets.data() + buckets.size();
  for (uint32_t index = buckets[SystemVHash(name) % buckets.size()]; index != STN_UNDEF;
       index = chain[index]) {
    if (Defines(index, name)) return &symbols_[index];
  }
  return nullptr;
}

LoadedObject::Symbol* LoadedObject::FindByGnuHash(std::string_view name) const {
  if (gnu_hash_[0] == 0) return nullptr;
  const uint32_t bucket_count = gnu_hash_[0];
  const uint32_t first_hashed = gnu_hash_[1];
  const uint32_t* buckets = gnu_hash_ + 4 + gnu_hash_[2] * (sizeof(void*) / 4);
  const uint32_t* chain = buckets + bucket_count;
  const uint32_t hash = GnuHash(name);
  uint32_t index = buckets[hash % bucket_count];
  if (index == 0 || index < first_hashed) return nullptr;
  for (;; ++index) {
    const uint32_t link = chain[index - first_hashed];
    if ((link | 1) == (hash | 1) && Defines(index, name)) return &symbols_[index];
    if ((link & 1) != 0) return nullptr;
  }
}

const LoadedObject::Symbol* LoadedObject::FunctionOf(const Relocation& relocation) const {
  const uint64_t info = relocation.r_info;
  const auto type = kIs64Bit ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info);
  if (type != kJumpSlot && type != kGlobalData) return nullptr;
  return &symbols_[kIs64Bit ? ELF64_R_SYM(info) : ELF32_R_SYM(info)];
}

const char* LoadedObject::ImportedBy(const Relocation& relocation) const {
  const Symbol* symbol = FunctionOf(relocation);
  return symbol != nullptr && symbol->st_shndx == SHN_UNDEF ? strings_ + symbol->st_name : nullptr;
}

bool LoadedObject::CallsByName(std::string_view function) const {
  const auto names_it = [&](const Relocation& relocation) {
    const Symbol* symbol = FunctionOf(relocation);
    return symbol != nullptr && strings_ + symbol->st_name == function;
  };
  return std::any_of(calls_.begin(), calls_.end(), names_it) ||
         std::any_of(data_.begin(), data_.end(), names_it);
}

const void* LoadedObject::PointerTo(std::string_view import) const {
  for (const Relocation& relocation : data_) {
    if (const char* name = ImportedBy(relocation); name != nullptr && name == import) {
      return *reinterpret_cast<void**>(bias_ + relocation.r_offset);
    }
  }
  return nullptr;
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

const LoadedObject* ObjectAt(LoadedObjects objects, const void* address) {
  const auto found = std::find_if(objects.begin(), objects.end(), [&](const LoadedObject& object) {
    return object.extent().Contains(address);
  });
  return found != objects.end() ? &*found : nullptr;
}

std::vector<LoadedObject> ListObjectsAtStart() {
  std::vector<LoadedObject> objects;
  for (size_t count = 16; count > objects.size();) {
    objects.clear();
    objects.reserve(std::exchange(count, 0));
    ForEachUnderLoadersLock([&](const LoadedObject& object) {
      if (++count <= objects.capacity()) objects.push_back(object);
    });
  }
  return objects;
}

AddressRange ExtentAtStart(const void* address) {
  AddressRange extent;
  ForEachUnderLoadersLock([&](const LoadedObject& object) {
    if (object.extent().Contains(address)) extent = object.extent();
  });
  return extent;
}

}  // namespace tfmon
