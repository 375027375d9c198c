#include "hooks/attach/import_redirects.h"

#include <cstring>

#include "hooks/attach/symbol_binding.h"
#include "hooks/process/monitor.h"

namespace tfmon {

constinit ImportRedirects g_import_redirects{};

namespace {

// An import that is bound lazily has no address before its first call, so the work is tried again.
constexpr int kAttempts = 16;

// What the object's calls of the function reach. Null if it has none.
const void* TargetOf(const LoadedObject& object, std::string_view function) {
  const void* target = nullptr;
  object.ForEachImport([&](const char* name, void** slot) {
    // Calls come first. A pointer to it may be the program's stub.
    if (target == nullptr && name == function) target = Load(*slot);
  });
  return target;
}

bool CallsTfmon(const LoadedObject& object, std::string_view function) {
  return g_monitor.own_code.Contains(TargetOf(object, function));
}

bool IsFirstDefinition(const Redirect& redirect, const void* target) {
  return redirect.wrapper != nullptr ? target == redirect.wrapper
                                     : g_monitor.own_code.Contains(target);
}

// Whether the imports that are not bound yet will go to the first definition. Where the object does
// not show its binding, its malloc does, once it has been called.
bool BindsGlobally(const LoadedObject& object, bool was_there_at_start, const Redirect& of_malloc) {
  const Binding binding = BindingOf(object);
  if (binding != Binding::kUnknown) return binding == Binding::kGlobal;
  const void* target = TargetOf(object, of_malloc.name);
  return was_there_at_start || target == of_malloc.replacement ||
         IsFirstDefinition(of_malloc, target);
}

// The C++ library's own operators only call malloc. A program's, or an allocator's, may do more.
bool OnlyCallsOwnMalloc(LoadedObjects objects, const void* function) {
  const LoadedObject* object = ObjectAt(objects, function);
  return object != nullptr &&
         (object->FileName().starts_with("libstdc++.so") ||
          object->FileName().starts_with("libc++")) &&
         CallsTfmon(*object, "malloc");
}

// False if the import cannot be redirected yet.
template <class Question>
bool RedirectImport(LoadedObjects objects, const LoadedObject& object, const Redirect& redirect,
                    void** slot, Question binds_globally) {
  void* current = Load(*slot);
  if (current == redirect.replacement || (current == redirect.shortcut && current != nullptr))
    return true;
  const bool is_unbound = object.extent().Contains(current);
  if (redirect.original == nullptr) {
    if (is_unbound && !binds_globally()) return false;
    if (!is_unbound && !IsFirstDefinition(redirect, current)) return true;
  } else {
    if (is_unbound) return false;
    if (*redirect.original != nullptr && *redirect.original != current) return true;
    Store(*redirect.original, current);
  }
  const bool has_shortcut = redirect.shortcut != nullptr && OnlyCallsOwnMalloc(objects, current);
  if (object.Patch(slot, has_shortcut ? redirect.shortcut : redirect.replacement)) {
    Debug({NameOf(object), ": redirected ", redirect.name});
  } else {
    Debug({NameOf(object), ": mprotect refused the redirection of ", redirect.name});
    g_recorder.storage.Note(Limitation::kPatchRefused);
  }
  return true;
}

}  // namespace

bool ReachesTfmonFirst(const LoadedObject& object) {
  return CallsTfmon(object, "malloc") &&
         (!g_monitor.is_malloc_wrapped || CallsTfmon(object, "free"));
}

bool ImportRedirects::IsRuntime(const LoadedObject& object) const {
  return lists_->runtimes.contains(object.extent().begin);
}

bool ImportRedirects::IsMallocRedirected(const LoadedObject& object) const {
  return TargetOf(object, "malloc") == lists_->redirects.front().replacement;
}

void ImportRedirects::SetIsRuntime(const LoadedObject& object, bool is_runtime) {
  g_monitor.objects.mutex().CheckHeld();
  if (!is_runtime) {
    lists_->runtimes.erase(object.extent().begin);
    return;
  }
  lists_->runtimes.try_emplace(object.extent().begin, RuntimeObject{!HasStarted()});
  Store(attempts_left_, kAttempts);
}

std::vector<ImportRedirects::Import> ImportRedirects::ImportsToRedirect(
    const LoadedObject& object) const {
  std::vector<Import> imports;
  object.ForEachImport([&](const char* name, void** slot) {
    for (const Redirect& redirect : lists_->redirects) {
      if (name[0] == redirect.name[0] && std::strcmp(name, redirect.name) == 0)
        imports.push_back({slot, &redirect});
    }
  });
  return imports;
}

void ImportRedirects::ApplyTo(LoadedObjects objects, bool is_all) {
  bool is_done = true;
  for (const LoadedObject& object : objects) {
    const auto runtime = lists_->runtimes.find(object.extent().begin);
    if (runtime == lists_->runtimes.end()) continue;
    const bool was_there_at_start = runtime->second.was_there_at_start;
    std::optional<std::vector<Import>>& imports_left = runtime->second.imports_left;
    if (!imports_left) imports_left = ImportsToRedirect(object);
    std::optional<bool> binds_globally;
    std::erase_if(*imports_left, [&](const Import& import) {
      return RedirectImport(objects, object, *import.redirect, import.slot, [&] {
        if (!binds_globally)
          binds_globally = BindsGlobally(object, was_there_at_start, lists_->redirects.front());
        return *binds_globally;
      });
    });
    is_done = is_done && imports_left->empty();
  }
  if (is_all) Store(attempts_left_, is_done ? 0 : attempts_left_ - 1);
}

void ImportRedirects::Forget(AddressRange extent) {
  if (lists_ == nullptr) return;
  // Another thread may have loaded an object at the same address since.
  g_monitor.objects.WithReadable(nullptr, [&](LoadedObjects objects, bool is_all) {
    if (is_all && ObjectAt(objects, reinterpret_cast<void*>(extent.begin)) == nullptr)
      lists_->runtimes.erase(extent.begin);
  });
}

void ImportRedirects::Apply() {
  if (Load(attempts_left_) <= 0) return;
  g_monitor.objects.WithReadable(
      nullptr, [&](LoadedObjects objects, bool is_all) { ApplyTo(objects, is_all); });
}

}  // namespace tfmon
