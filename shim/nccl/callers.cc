#include "shim/nccl/callers.h"

#include "shim/base/keep_errno.h"
#include "shim/base/output.h"
#include "shim/runtime/runtime.h"
#include "shim/stacks/modules.h"

namespace hangtrace::nccl {
namespace {

// Never freed: another thread may be walking the list.
struct CallingModule {
  uintptr_t begin;
  uintptr_t end;
  CallingModule* next;
  std::atomic<void*> traced[kSymbols]{};
  std::atomic<void*> untraced[kSymbols]{};
};

constinit std::atomic<CallingModule*> modules{nullptr};

CallingModule* add_module(uintptr_t caller) noexcept try {
  const std::optional<LoadedModule> loaded = find_loaded_module(caller);
  auto* module =
      new CallingModule{loaded ? loaded->begin : caller, loaded ? loaded->end : caller + 1, modules};
  while (!modules.compare_exchange_weak(module->next, module)) {
  }
  return module;
} catch (const std::bad_alloc&) {
  return nullptr;
}

[[gnu::noinline]] Target bind(Symbol symbol, uintptr_t caller, CallingModule* module) noexcept {
  const KeepErrno keep;
  void* function = resolve(symbol, caller);
  if (function == nullptr) {
    warn("the job called an NCCL function that no loaded library has");
    return {};
  }
  keep_loaded(function);
  const bool traced = !is_enabled() || may_trace(function);
  if (traced && function == resolve_globally(symbol) && modules.load() == nullptr) {
    real_function(Route::Linked, symbol) = function;
  } else if (module != nullptr || (module = add_module(caller)) != nullptr) {
    (traced ? module->traced : module->untraced)[static_cast<size_t>(symbol)] = function;
  }
  return {function, traced};
}

}  // namespace

Target linked_target(Symbol symbol, uintptr_t caller) noexcept {
  CallingModule* module = modules.load(std::memory_order_acquire);
  while (module != nullptr && (caller < module->begin || caller >= module->end)) module = module->next;
  if (module != nullptr) {
    const auto index = static_cast<size_t>(symbol);
    if (void* function = module->traced[index].load(std::memory_order_acquire)) return {function, true};
    if (void* function = module->untraced[index].load(std::memory_order_acquire)) return {function, false};
  }
  return bind(symbol, caller, module);
}

}  // namespace hangtrace::nccl
