#include "hooks/elf/object_table.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "buffer/os/kernel_copier.h"
#include "hooks/elf/find_object.h"

namespace tfmon {
namespace {

std::string AbsolutePathOf(const LoadedObject& object) {
  const std::string_view name = object.name();
  if (name.starts_with('/') || (!name.empty() && name.find('/') == std::string_view::npos)) {
    return std::string(name);
  }
  // Every process comes here at its start, and a buffer for the longest path would touch two pages.
  std::string path;
  for (const size_t room : {size_t{200}, size_t{PATH_MAX}}) {
    path.resize(room);
    const ssize_t length =
        readlink(object.IsProgram() ? "/proc/self/exe" : "/proc/self/cwd", path.data(), room);
    path.resize(std::max<ssize_t>(length, 0));
    if (path.size() < room) break;
  }
  return object.IsProgram() ? std::string(path) : path + '/' + std::string(name);
}

}  // namespace

ObjectTable::ByEnd& ObjectTable::objects() {
  if (objects_ == nullptr) objects_ = new ByEnd;
  return *objects_;
}

KnownObject* ObjectTable::KnownAt(const void* address) {
  const auto found = objects().upper_bound(reinterpret_cast<uintptr_t>(address));
  const bool is_found = found != objects().end() && found->second.image.extent().Contains(address);
  return is_found ? &found->second : nullptr;
}

bool ObjectTable::IsKnown(const link_map& map) {
  const KnownObject* known = KnownAt(map.l_ld);
  return known != nullptr && known->image.IsOf(map);
}

// The C library unloads its own modules without calling dlclose.
std::vector<LoadedObject> ObjectTable::AllLoaded() {
  ForgetUnloaded();
  std::vector<LoadedObject> all;
  all.reserve(objects().size());
  for (const auto& [end, object] : objects()) all.push_back(object.image);
  return all;
}

std::vector<LoadedObject> ObjectTable::Only(const void* address) {
  const KnownObject* known = KnownAt(address);
  if (known == nullptr || !known->image.IsLoaded()) return {};
  return {known->image};
}

std::vector<AddressRange> ObjectTable::ForgetUnloaded() {
  std::vector<AddressRange> gone;
  std::erase_if(objects(), [&](const auto& item) {
    const LoadedObject& image = item.second.image;
    if (image.IsLoaded()) return false;
    gone.push_back(image.extent());
    return true;
  });
  if (!gone.empty()) Store(unload_count_, unload_count_ + 1);
  return gone;
}

AddressRange ObjectTable::ReadableSegmentAt(const KnownObject& known, uintptr_t address) const {
  if (closing_threads_ != 0 || !known.image.IsLoaded()) return {};
  const LoadedObject::Segment* segment = known.image.LoadSegmentAt(address);
  return segment != nullptr && (segment->p_flags & PF_R) != 0 ? known.image.RangeOf(*segment)
                                                              : AddressRange();
}

void ObjectTable::Add(LoadedObjects fresh, Visit visit) {
  if (fresh.empty()) return;
  for (const LoadedObject& object : fresh) {
    KnownObject& known =
        objects()
            .insert_or_assign(object.extent().end,
                              KnownObject{object, object.AnonymousData(), object.UnwindTable(),
                                          std::string(object.name()), AbsolutePathOf(object),
                                          std::string(object.BuildId())})
            .first->second;
    known.image.UseCopyOfName(known.name);
  }
  const std::vector<LoadedObject> all = AllLoaded();
  for (const LoadedObject& object : fresh) visit(object, all);
}

void ObjectTable::AddAtStart(LoadedObjects objects, Visit visit) {
  const Lock lock(mutex_);
  std::vector<LoadedObject> loaded(objects.begin(), objects.end());
  std::erase_if(loaded, [](const LoadedObject& object) { return !object.IsLoaded(); });
  Add(loaded, visit);
}

bool ObjectTable::AddAtInit(const void* code, Visit visit) {
  const Lock lock(mutex_);
  if (KnownObject* known = KnownAt(code)) {
    if (known->image.IsLoaded() && !std::exchange(known->has_begun_init, true)) return false;
    // It was unloaded, and this is another at the same address.
    objects().erase(known->image.extent().end);
    Store(unload_count_, unload_count_ + 1);
  }
  std::vector<LoadedObject> fresh;
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    if (IsKnown(*map)) continue;
    if (const auto object = LoadedObject::Of(*map, map)) fresh.push_back(*object);
  }
  Add(fresh, visit);
  if (KnownObject* known = KnownAt(code)) known->has_begun_init = true;
  Store(may_lack_objects_, false);
  return true;
}

bool ObjectTable::TryAdd(std::span<const link_map* const> maps, Visit visit) {
  const Lock lock(mutex_);
  if (closing_threads_ != 0) return false;
  std::vector<LoadedObject> fresh;
  KernelCopier copier;
  for (const link_map* map : maps) {
    const std::optional<link_map> copy = copier.Read(map);
    if (!copy || IsKnown(*copy)) continue;
    // Only _dl_find_object can tell, without the loader's lock, that a link map is still one.
    if (!CanFindObjects()) {
      Store(may_lack_objects_, true);
    } else if (const auto object = LoadedObject::Of(*copy, map)) {
      fresh.push_back(*object);
    }
  }
  Add(fresh, visit);
  return true;
}

void ObjectTable::BeforeDlclose() {
  const Lock lock(mutex_);
  Store(closing_threads_, closing_threads_ + 1);
}

std::vector<AddressRange> ObjectTable::AfterDlclose() {
  const Lock lock(mutex_);
  Store(closing_threads_, std::max(closing_threads_ - 1, 0), __ATOMIC_RELEASE);
  return closing_threads_ == 0 ? ForgetUnloaded() : std::vector<AddressRange>();
}

}  // namespace tfmon
