// tfmon's own list of the loaded objects, which keeps it from ever waiting for the loader's lock.
//
// An object's memory is read only with this table locked, and only if the object cannot be unloaded
// meanwhile: the thread is inside dlopen and so holds the loader's lock already, or no dlclose is
// under way (one that begins waits for the table), or the object's code is on the thread's stack.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "buffer/os/sync.h"
#include "hooks/elf/loaded_object.h"

namespace tfmon {

// All but `image` are copies, which can be read at any time.
struct KnownObject {
  LoadedObject image;
  AddressRange anonymous_data;
  AddressRange unwind_table;
  std::string name;  // As the loader has it.
  std::string path;  // Absolute.
  std::string build_id;
  bool has_begun_init = false;
  bool is_in_capture = false;
};

class ObjectTable {
 public:
  // Called with the table locked, for each object that is new.
  using Visit = void (*)(const LoadedObject& object, LoadedObjects readable);

  void AddAtStart(LoadedObjects objects, Visit visit);
  // An object's _init is running, and `code` is in it. False if that object was known, as are
  // those that the process starts with: only for a new one does the thread hold the loader's lock.
  bool AddAtInit(const void* code, Visit visit);
  // For the link maps that the thread's own dlopen has allocated. They may be freed by now. False
  // if they must be given again later.
  bool TryAdd(std::span<const link_map* const> maps, Visit visit);

  void BeforeDlclose();
  // Returns the extents of the objects that are gone.
  std::vector<AddressRange> AfterDlclose();
  bool IsClosing() const { return Load(closing_threads_, __ATOMIC_ACQUIRE) != 0; }
  // The threads that were in dlclose did not come along.
  void AfterForkInChild() { closing_threads_ = 0; }

  // Calls use(readable, is_all). `running_code` is an address on the thread's stack, or null.
  template <class Use>
  void WithReadable(const void* running_code, Use use) {
    const Lock lock(mutex_);
    const bool is_all = closing_threads_ == 0;
    use(LoadedObjects(is_all ? AllLoaded() : Only(running_code)), is_all);
  }

  template <class Use>
  void ForEach(Use use) {
    TryForEach(true, use);
  }
  // False if another thread has the table, and this one may not wait.
  template <class Use>
  bool TryForEach(bool may_wait, Use use) {
    const auto lock = LockIf(may_wait);
    if (!lock.owns_lock()) return false;
    for (auto& [end, object] : objects()) use(object);
    return true;
  }

  // Calls use(table, alive) with the unwind table of the object at that address. `alive` is the
  // segment that holds the table, or is empty while a dlclose is under way. Returns false if no
  // object holds the address, or if the table is busy and the thread may not wait.
  template <class Use>
  bool WithUnwindTableAt(uintptr_t address, bool may_wait, Use use) {
    const auto lock = LockIf(may_wait);
    const KnownObject* known =
        lock.owns_lock() ? KnownAt(reinterpret_cast<void*>(address)) : nullptr;
    if (known != nullptr)
      use(known->unwind_table, ReadableSegmentAt(*known, known->unwind_table.begin));
    return known != nullptr;
  }
  // What was learnt about an address holds only until this changes. It takes no lock.
  uint32_t unload_count() const { return Load(unload_count_); }
  // Before glibc 2.35, an object that has no _init is not seen until the next dlopen of one that
  // has.
  bool MayLackObjects() const { return Load(may_lack_objects_); }

  Mutex<LockRank::kObjects>& mutex() { return mutex_; }

 private:
  using ByEnd = std::map<uintptr_t, KnownObject>;

  ByEnd& objects();
  KnownObject* KnownAt(const void* address);
  AddressRange ReadableSegmentAt(const KnownObject& known, uintptr_t address) const;
  bool IsKnown(const link_map& map);
  std::vector<LoadedObject> AllLoaded();
  std::vector<LoadedObject> Only(const void* address);
  std::vector<AddressRange> ForgetUnloaded();
  std::unique_lock<Mutex<LockRank::kObjects>> LockIf(bool may_wait) {
    return may_wait ? std::unique_lock(mutex_) : std::unique_lock(mutex_, std::try_to_lock);
  }
  void Add(LoadedObjects fresh, Visit visit);

  Mutex<LockRank::kObjects> mutex_;
  ByEnd* objects_ = nullptr;
  int closing_threads_ = 0;
  uint32_t unload_count_ = 0;
  bool may_lack_objects_ = false;
};

}  // namespace tfmon
