#include "shim/nccl/lookups.h"

#include <dlfcn.h>

#include "shim/base/keep_errno.h"
#include "shim/nccl/profiler_slot.h"
#include "shim/nccl/symbols.h"
#include "shim/runtime/runtime.h"

namespace hangtrace::nccl {
namespace {

void* look_up_call(void* handle, const char* name) {
  const Symbol symbol = symbol_named(name).value_or(Symbol::Count);
  void* found = next_dlsym()(handle, name);
  if (found == nullptr) return nullptr;
  const int error = errno;
  if (found == wrapper_of(Route::Linked, symbol)) {
    // A job that probes for a call must not be told that its NCCL has it. The second lookup sets dlerror.
    const auto caller = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
    if ((handle == RTLD_DEFAULT ? resolve(name, caller) : resolve_globally(name)) == nullptr)
      found = real_dlsym()(RTLD_NEXT, name);
  } else if (is_enabled() && handle != RTLD_DEFAULT && may_trace(found)) {
    void* known = nullptr;
    if (real_function(Route::LookedUp, symbol).compare_exchange_strong(known, found) || known == found) {
      keep_loaded(found);
      wake_if_a_rank(true);
      found = wrapper_of(Route::LookedUp, symbol);
    }
  }
  errno = error;
  return found;
}

// Then a search with RTLD_NEXT would fail without this library, from wherever it starts.
bool is_only_here(Symbol symbol) noexcept {
  const KeepErrno keep;
  return real_dlsym()(RTLD_DEFAULT, name_of(symbol)) == wrapper_of(Route::Linked, symbol) &&
         resolve(name_of(symbol), 0) == nullptr;
}

}  // namespace

Dlsym route(void* handle, const char* name) noexcept {
  if (const Dlsym profiler = route_to_profiler(handle, name)) return profiler;
  const std::optional<Symbol> symbol = symbol_named(name);
  return symbol && (handle != RTLD_NEXT || is_only_here(*symbol)) ? look_up_call : next_dlsym();
}

}  // namespace hangtrace::nccl
