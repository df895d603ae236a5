// Wraps dlsym, for programs that look NCCL's calls up instead of linking them.
//
// The real dlsym finds its caller from the return address, which decides what RTLD_NEXT and RTLD_DEFAULT
// mean. So the export is a stub that asks `hangtrace_route` where to go and then jumps, leaving that address
// alone. The route for other names may run before anything is initialised, even inside malloc.
#include <dlfcn.h>

#include <cerrno>

#include "shim/intercept/symbols.h"
#include "shim/runtime.h"

#define HANGTRACE_EARLY [[gnu::no_sanitize("address", "thread", "undefined")]]

namespace hangtrace {
namespace {

void* next_dlsym = nullptr;

void* look_up_call(void* handle, const char* name) {
  const Symbol symbol = symbol_named(name).value_or(Symbol::Count);
  void* found = real_dlsym()(handle, name);
  if (found == nullptr) return nullptr;
  const int error = errno;
  if (found == wrapper_of(Route::Linked, symbol)) {
    // A job that probes for a call must not be told that its NCCL has it. The second lookup sets dlerror.
    if (resolve(symbol, reinterpret_cast<uintptr_t>(__builtin_return_address(0))) == nullptr)
      found = real_dlsym()(RTLD_NEXT, name);
  } else if (is_enabled() && handle != RTLD_DEFAULT && may_trace(found)) {
    void* known = nullptr;
    if (real_function(Route::LookedUp, symbol).compare_exchange_strong(known, found) || known == found) {
      keep_loaded(found);
      found = wrapper_of(Route::LookedUp, symbol);
    }
  }
  errno = error;
  return found;
}

}  // namespace

HANGTRACE_EARLY Dlsym real_dlsym() noexcept {
  void* function = __atomic_load_n(&next_dlsym, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    __atomic_store_n(&next_dlsym, function, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Dlsym>(function);
}

extern "C" HANGTRACE_EARLY [[gnu::used, gnu::visibility("hidden")]] Dlsym hangtrace_route(
    void* handle, const char* name) noexcept {
  const bool is_nccl =
      name != nullptr && name[0] == 'n' && name[1] == 'c' && name[2] == 'c' && name[3] == 'l';
  return is_nccl && handle != RTLD_NEXT && symbol_named(name) ? look_up_call : real_dlsym();
}

}  // namespace hangtrace

#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  call hangtrace_route
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  jmp *%rax
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
#else
#error "the dlsym stub is written for x86-64"
#endif
