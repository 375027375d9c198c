#include "hooks/elf/object_table.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

namespace tfmon {
namespace {

// Another thread's dlopen lists its objects before it relocates them.
bool IsRelocated([[maybe_unused]] const LoadedObject& object) {
#if __GLIBC_PREREQ(2, 35)
  dl_find_object found{};
  return _dl_find_object(reinterpret_cast<void*>(object.extent().begin), &found) == 0;
#else
  return true;
#endif
}

std::string AbsolutePathOf(const LoadedObject& object) {
  const std::string_view name = object.name();
  if (name.starts_with('/') || (!name.empty() && name.find('/') == std::string_view::npos)) {
    return std::string(name);
  }
  std::string path(PATH_MAX, '\0');
  const ssize_t length =
      readlink(object.IsProgram() ? "/proc/self/exe" : "/proc/self/cwd", path.data(), path.size());
  path.resize(std::max<ssize_t>(length, 0));
  return object.IsProgram() ? std::string(path) : path + '/' + std::string(name);
}

}  // namespace

void ObjectTable::Refresh(Visit visit) {
  std::pair context(this, visit);
  // The lock is recursive. Holding it round the whole update keeps other updates out too.
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* argument) {
        const auto [table, visit] = *static_cast<decltype(context)*>(argument);
        const bool has_unloaded =
            std::exchange(table->unloads_, info->dlpi_subs) != info->dlpi_subs;
        if (std::exchange(table->loads_, info->dlpi_adds) != info->dlpi_adds || has_unloaded) {
          table->Update(visit, has_unloaded);
        }
        return 1;
      },
      &context);
}

void ObjectTable::Update(Visit visit, bool has_unloaded) {
  std::vector<uintptr_t> present;
  ForEachLoadedObject([&](const LoadedObject& object) {
    bool is_new = false;
    {
      const Lock lock(mutex_);
      if (objects_ == nullptr) objects_ = new std::vector<KnownObject>;
      const auto place = std::partition_point(
          objects_->begin(), objects_->end(),
          [&](const KnownObject& known) { return known.extent.begin < object.extent().begin; });
      const bool is_taken =
          place != objects_->end() && place->extent.begin == object.extent().begin;
      is_new =
          !is_taken || place->extent.end != object.extent().end || place->name != object.name();
      if (is_new && !object.IsProgram() && object.Relro().size() != 0 && !IsRelocated(object)) {
        loads_ = 0;
        return;
      }
      if (is_new) {
        *(is_taken ? place : objects_->emplace(place)) = {
            object.extent(),        object.AnonymousData(),
            object.bias(),          std::string(object.name()),
            AbsolutePathOf(object), std::string(object.BuildId())};
      }
    }
    present.push_back(object.extent().begin);
    if (is_new || has_unloaded) visit(object, is_new);
  });
  std::sort(present.begin(), present.end());
  const Lock lock(mutex_);
  std::erase_if(*objects_, [&](const KnownObject& known) {
    return !std::binary_search(present.begin(), present.end(), known.extent.begin);
  });
}

}  // namespace tfmon
