// What wrappers remember for each module that calls them, where the real library is not everyone's.
#pragma once

#include <atomic>
#include <new>

#include "shim/stacks/modules.h"

namespace hangtrace {

// Takes no lock, and never frees: another thread may be walking the list.
template <class Value>
class ByCaller {
 public:
  [[nodiscard]] bool empty() const noexcept { return modules_.load() == nullptr; }

  [[nodiscard]] Value* find(uintptr_t caller) const noexcept {
    Entry* module = modules_.load(std::memory_order_acquire);
    while (module != nullptr && (caller < module->begin || caller >= module->end)) module = module->next;
    return module != nullptr ? &module->value : nullptr;
  }

  // Null if there is no memory. A new module waits for the loader.
  Value* find_or_add(uintptr_t caller) noexcept try {
    if (Value* known = find(caller)) return known;
    const std::optional<LoadedModule> loaded = find_loaded_module(caller);
    auto* module = new Entry{loaded ? loaded->begin : caller, loaded ? loaded->end : caller + 1, modules_};
    while (!modules_.compare_exchange_weak(module->next, module)) {
    }
    return &module->value;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }

 private:
  struct Entry {
    uintptr_t begin;
    uintptr_t end;
    Entry* next;
    Value value{};
  };

  std::atomic<Entry*> modules_{nullptr};
};

}  // namespace hangtrace
