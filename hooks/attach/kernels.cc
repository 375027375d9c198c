#include "hooks/attach/kernels.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "hooks/attach/kernel_calls.h"
#include "hooks/process/monitor.h"
#include "hooks/tflite/subgraph_reader.h"

namespace tfmon {

constinit KernelTable g_kernels{};

namespace {

using abi::Context;
using abi::Node;

// `Own` is the data pointer, for the kernels that take one.
template <size_t kIndex, class... Own>
struct Entries {
  static void* DataOf(Own... own) { return std::array<void*, 1>{own...}[0]; }

  static void Free(Own... own, Context* context, void* user_data) {
    RunFree(context, user_data, g_kernels[kIndex], DataOf(own...));
  }
  static int Prepare(Own... own, Context* context, Node* node) {
    return RunPrepare(context, node, g_kernels[kIndex], DataOf(own...));
  }
  static int Invoke(Own... own, Context* context, Node* node) {
    if constexpr (sizeof...(own) == 0) {
      return RunInvoke(context, node, g_kernels[kIndex].original.invoke);
    } else {
      return RunInvoke(own..., context, node, g_kernels[kIndex].original_with_data.invoke);
    }
  }
};

// Code and not a table, whose thousands of relocations every process would pay for at its start.
template <class Callbacks, size_t kFirst, size_t kEnd, class... Own>
Callbacks EntriesAt(size_t index) {
  if constexpr (kEnd - kFirst == 1) {
    using Entry = Entries<kFirst, Own...>;
    return {nullptr, Entry::Free, Entry::Prepare, Entry::Invoke};
  } else {
    constexpr size_t kMiddle = (kFirst + kEnd) / 2;
    return index < kMiddle ? EntriesAt<Callbacks, kFirst, kMiddle, Own...>(index)
                           : EntriesAt<Callbacks, kMiddle, kEnd, Own...>(index);
  }
}

template <class Function>
bool IsOwn(Function* function) {
  return g_monitor.own_code.Contains(reinterpret_cast<const void*>(function));
}

// A node can have a copy of another's registration, and nodes share an operator.
template <class Callbacks>
Callbacks NotYetWrapped(const Callbacks& callbacks) {
  const auto unless_own = [](auto* function) { return IsOwn(function) ? nullptr : function; };
  return {nullptr, unless_own(callbacks.free), unless_own(callbacks.prepare),
          unless_own(callbacks.invoke)};
}

// A null callback means something to the runtime, so it stays null. Other threads may be calling
// those of an operator.
template <class Callbacks>
void Replace(Callbacks& callbacks, const Callbacks& original, const Callbacks& entries) {
  if (original.free != nullptr) Store(callbacks.free, entries.free, __ATOMIC_RELEASE);
  if (original.prepare != nullptr) Store(callbacks.prepare, entries.prepare, __ATOMIC_RELEASE);
  if (original.invoke != nullptr) Store(callbacks.invoke, entries.invoke, __ATOMIC_RELEASE);
}

bool HasDataCallbacks(const abi::Operator& op) {
  const size_t bytes = g_recorder.blocks.GuessSmallBytes(reinterpret_cast<uintptr_t>(&op));
  if (bytes != 0) return bytes >= sizeof op;
  return op.callbacks.invoke == nullptr && IsMapped(&op, sizeof op);
}

template <class Function>
bool IsNullOrCode(Function* function) {
  return function == nullptr || IsMapped(reinterpret_cast<const void*>(function));
}

template <class Callbacks>
bool AreNullOrMapped(const Callbacks& callbacks) {
  return IsNullOrCode(callbacks.free) && IsNullOrCode(callbacks.prepare) &&
         IsNullOrCode(callbacks.invoke);
}

}  // namespace

std::optional<size_t> KernelTable::FindOrAdd(const Kernel& wanted) {
  const bool has_data = wanted.original_with_data != abi::CallbacksWithData{};
  const size_t first = has_data ? 0 : kMaxWithData;
  size_t& count = has_data ? count_with_data_ : count_plain_;
  const auto used = std::span(kernels_).subspan(first, count);
  if (const auto found = std::find(used.begin(), used.end(), wanted); found != used.end())
    return first + (found - used.begin());
  if (!AreNullOrMapped(wanted.original) || !AreNullOrMapped(wanted.original_with_data)) return {};
  const size_t index = first + (std::find(used.begin(), used.end(), Kernel{}) - used.begin());
  if (index == (has_data ? kMaxWithData : kMaxKernels)) {
    g_recorder.storage.Note(Limitation::kTooManyKernels);
    return {};
  }
  kernels_[index] = wanted;
  count = std::max(count, index - first + 1);
  return index;
}

// A node that is still alive may call any function that remains, so all must be gone. Another
// thread may have loaded the library again, and be using the same entries.
void KernelTable::ForgetKernelsIn(AddressRange code) {
  const auto are_gone = [&](const auto& callbacks) {
    const auto is_gone = [&](auto* function) {
      const auto* address = reinterpret_cast<const void*>(function);
      return address == nullptr || (code.Contains(address) && !MayBeLoaded(address));
    };
    return is_gone(callbacks.free) && is_gone(callbacks.prepare) && is_gone(callbacks.invoke);
  };
  const Lock lock(mutex_);
  for (const auto used : {std::span(kernels_).first(count_with_data_),
                          std::span(kernels_).subspan(kMaxWithData, count_plain_)}) {
    for (Kernel& kernel : used) {
      if (are_gone(kernel.original) && are_gone(kernel.original_with_data)) kernel = {};
    }
  }
}

bool KernelTable::WrapCallbacks(abi::Callbacks& callbacks) {
  const Kernel wanted{.original = NotYetWrapped(callbacks)};
  const auto index = wanted != Kernel{} ? FindOrAdd(wanted) : std::nullopt;
  if (!index) return IsOwn(callbacks.invoke);
  Replace(callbacks, wanted.original, EntriesAt<abi::Callbacks, kMaxWithData, kMaxKernels>(*index));
  return callbacks.invoke != nullptr;
}

bool KernelTable::WrapCallbacks(abi::CallbacksWithData& callbacks) {
  const Kernel wanted{.original_with_data = NotYetWrapped(callbacks)};
  const auto index = wanted != Kernel{} ? FindOrAdd(wanted) : std::nullopt;
  if (!index) return IsOwn(callbacks.invoke);
  Replace(callbacks, wanted.original_with_data,
          EntriesAt<abi::CallbacksWithData, 0, kMaxWithData, void*>(*index));
  return callbacks.invoke != nullptr;
}

bool KernelTable::Wrap(abi::Registration& registration, const abi::Registration& copy) {
  const Lock lock(mutex_);
  // The runtime calls an operator's callback where it has one, and otherwise the registration's.
  bool is_wrapped = WrapCallbacks(registration.callbacks);
  abi::Operator* op = copy.external;
  // A live node keeps its operator alive. The test is for a field that holds something else.
  if (op == nullptr || !IsMapped(op, offsetof(abi::Operator, async_kernel))) return is_wrapped;
  const bool has_data_callbacks = HasDataCallbacks(*op);
  if (const bool is_done = WrapCallbacks(op->callbacks); op->callbacks.invoke != nullptr)
    is_wrapped = is_done;
  if (!has_data_callbacks) return is_wrapped;
  const bool is_done = WrapCallbacks(op->with_data);
  return op->with_data.invoke != nullptr ? is_done : is_wrapped;
}

}  // namespace tfmon
