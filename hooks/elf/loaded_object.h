// Reads one object as the loader mapped it. The caller must know that it stays loaded: see
// object_table.h.
#pragma once

#include <link.h>

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "buffer/os/pages.h"
#include "hooks/elf/find_object.h"

namespace tfmon {

class LoadedObject {
 public:
  using Segment = ElfW(Phdr);
  using Symbol = ElfW(Sym);

  explicit LoadedObject(const dl_phdr_info& info);
  // None if the object is not relocated yet, or does not begin with its headers.
  // `map` may be a copy of the loader's link map at `address`.
  static std::optional<LoadedObject> Of(const link_map& map, const link_map* address);

  // These two need no lock, and read nothing of the object.
  bool IsOf(const link_map& map) const;
  bool IsLoaded() const;

  // Empty for the program itself.
  std::string_view name() const { return name_; }
  std::string_view FileName() const { return name_.substr(name_.rfind('/') + 1); }
  bool IsProgram() const { return name_.empty(); }
  uintptr_t bias() const { return bias_; }
  AddressRange extent() const { return extent_; }
  std::span<const Segment> segments() const { return segments_; }

  AddressRange RangeOf(const Segment& segment) const;
  const Segment* LoadSegmentAt(uintptr_t address) const;
  // The whole pages of zeroed data that have no file behind them.
  AddressRange AnonymousData() const;
  std::string_view BuildId() const;
  // The range is empty if the object has no such table.
  AddressRange UnwindTable() const;
  // The name then outlasts the loader's link map.
  void UseCopyOfName(std::string_view copy) { name_ = copy; }

  // A symbol that this object defines and exports, or null.
  Symbol* FindSymbol(std::string_view name) const;
  void* AddressOf(std::string_view name) const;

  // Calls visit(name, slot) for each entry of the global offset table that names a function.
  template <class Visit>
  void ForEachImport(Visit visit) const {
    for (const Relocation& relocation : calls_) Offer(relocation, visit);
    for (const Relocation& relocation : data_) Offer(relocation, visit);
  }

  bool Imports(std::string_view function) const {
    return CallsByName(function) && FindSymbol(function) == nullptr;
  }
  // Whether the loader binds its calls of the function, which it may define as well.
  bool CallsByName(std::string_view function) const;

  // What the loader has bound a pointer to this import to, or null. Unlike a call, it is never
  // bound lazily.
  const void* PointerTo(std::string_view import) const;

  // Writes words that lie in one segment, and leaves the pages' protection as it was.
  bool Patch(std::span<void* const> places, const void* value) const;
  bool Patch(void* place, const void* value) const { return Patch({&place, 1}, value); }

 private:
#ifdef __LP64__
  using Relocation = ElfW(Rela);
#else
  using Relocation = ElfW(Rel);
#endif

  void ReadDynamicSection();
  bool Defines(uint32_t index, std::string_view name) const;
  Symbol* FindByGnuHash(std::string_view name) const;
  Symbol* FindBySystemVHash(std::string_view name) const;
  const Symbol* FunctionOf(const Relocation& relocation) const;
  const char* ImportedBy(const Relocation& relocation) const;
  template <class Visit>
  void Offer(const Relocation& relocation, Visit& visit) const {
    if (const char* name = ImportedBy(relocation)) {
      visit(name, reinterpret_cast<void**>(bias_ + relocation.r_offset));
    }
  }

  const char* loaders_name_;
  std::string_view name_;
  uintptr_t bias_;
  std::span<const Segment> segments_;
  AddressRange extent_;
  std::optional<FoundObject> found_;  // What the loader said of the object while it was loaded.
  const ElfW(Dyn) * dynamic_ = nullptr;
  Symbol* symbols_ = nullptr;
  const char* strings_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* system_v_hash_ = nullptr;
  std::span<const Relocation> calls_;
  std::span<const Relocation> data_;  // Less the leading relative ones, which name nothing.
};

using LoadedObjects = std::span<const LoadedObject>;

// Null if none holds the address.
const LoadedObject* ObjectAt(LoadedObjects objects, const void* address);

// These two wait for the loader's lock, so they are for tfmon's start alone.
std::vector<LoadedObject> ListObjectsAtStart();  // In the order in which symbols are looked up.
AddressRange ExtentAtStart(const void* address);

}  // namespace tfmon
