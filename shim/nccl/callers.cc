#include "shim/nccl/callers.h"

#include "shim/base/keep_errno.h"
#include "shim/base/output.h"
#include "shim/runtime/by_caller.h"
#include "shim/runtime/runtime.h"

namespace hangtrace::nccl {
namespace {

struct Bindings {
  std::atomic<void*> traced[kSymbols];
  std::atomic<void*> untraced[kSymbols];
};

constinit ByCaller<Bindings> modules;

[[gnu::noinline]] Target bind(Symbol symbol, uintptr_t caller) noexcept {
  const KeepErrno keep;
  void* function = resolve(name_of(symbol), caller);
  if (function == nullptr) {
    warn("the job called an NCCL function that no loaded library has");
    return {};
  }
  keep_loaded(function);
  const bool traced = !is_enabled() || may_trace(function);
  if (traced && function == resolve_globally(name_of(symbol)) && modules.empty()) {
    real_function(Route::Linked, symbol) = function;
  } else if (Bindings* module = modules.find_or_add(caller)) {
    (traced ? module->traced : module->untraced)[static_cast<size_t>(symbol)] = function;
  }
  return {function, traced};
}

}  // namespace

Target linked_target(Symbol symbol, uintptr_t caller) noexcept {
  if (const Bindings* module = modules.find(caller)) {
    const auto index = static_cast<size_t>(symbol);
    if (void* function = module->traced[index].load(std::memory_order_acquire)) return {function, true};
    if (void* function = module->untraced[index].load(std::memory_order_acquire)) return {function, false};
  }
  return bind(symbol, caller);
}

}  // namespace hangtrace::nccl
