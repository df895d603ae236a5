// Wraps dlsym, for programs that look NCCL's calls up instead of linking them.
//
// The real dlsym finds its caller from the return address, which decides what RTLD_NEXT and RTLD_DEFAULT
// mean. So the export is a stub that asks `hangtrace_route` where to go and then jumps, leaving that address
// alone. The route for other names may run before anything is initialised, even inside malloc.
#include <dlfcn.h>

#include <cerrno>

#include "shim/intercept/symbols.h"
#include "shim/keep_errno.h"
#include "shim/runtime.h"

#ifdef __clang__
#define HANGTRACE_EARLY \
  __attribute__((no_sanitize("address", "undefined"), disable_sanitizer_instrumentation))
#else
#define HANGTRACE_EARLY __attribute__((no_sanitize("address", "thread", "undefined")))
#endif

namespace hangtrace {
namespace {

// The one that every glibc of the architecture has.
#if defined(__aarch64__)
constexpr const char* kDlsymVersion = "GLIBC_2.17";
#else
constexpr const char* kDlsymVersion = "GLIBC_2.2.5";
#endif

void* system_function = nullptr;
void* next_function = nullptr;

// What the job would have called without this library: the system's, or that of a library preloaded later.
HANGTRACE_EARLY Dlsym next_dlsym() noexcept {
  void* function = __atomic_load_n(&next_function, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = real_dlsym()(RTLD_NEXT, "dlsym");
    __atomic_store_n(&next_function, function, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Dlsym>(function);
}

void* look_up_call(void* handle, const char* name) {
  const Symbol symbol = symbol_named(name).value_or(Symbol::Count);
  void* found = next_dlsym()(handle, name);
  if (found == nullptr) return nullptr;
  const int error = errno;
  if (found == wrapper_of(Route::Linked, symbol)) {
    // A job that probes for a call must not be told that its NCCL has it. The second lookup sets dlerror.
    const auto caller = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
    if ((handle == RTLD_DEFAULT ? resolve(symbol, caller) : resolve_globally(symbol)) == nullptr)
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

// Then a search with RTLD_NEXT would fail without this library, from wherever it starts.
bool is_only_here(Symbol symbol) noexcept {
  const KeepErrno keep;
  return real_dlsym()(RTLD_DEFAULT, name_of(symbol)) == wrapper_of(Route::Linked, symbol) &&
         resolve(symbol, 0) == nullptr;
}

}  // namespace

HANGTRACE_EARLY Dlsym real_dlsym() noexcept {
  void* function = __atomic_load_n(&system_function, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = dlvsym(RTLD_NEXT, "dlsym", kDlsymVersion);
    __atomic_store_n(&system_function, function, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Dlsym>(function);
}

extern "C" [[gnu::used, gnu::visibility("hidden")]] HANGTRACE_EARLY Dlsym
hangtrace_route(void* handle, const char* name) noexcept {
  const bool is_nccl =
      name != nullptr && name[0] == 'n' && name[1] == 'c' && name[2] == 'c' && name[3] == 'l';
  if (!is_nccl) return next_dlsym();
  const std::optional<Symbol> symbol = symbol_named(name);
  return symbol && (handle != RTLD_NEXT || is_only_here(*symbol)) ? look_up_call : next_dlsym();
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
#elif defined(__aarch64__)
// "hint 34" is a landing pad for branch target identification, under which only x16 and x17 may carry the
// jump.
asm(R"(
  .pushsection .text
  .balign 4
  .globl dlsym
  .type dlsym, %function
dlsym:
  .cfi_startproc
  hint 34
  stp x29, x30, [sp, -32]!
  .cfi_adjust_cfa_offset 32
  .cfi_rel_offset x29, 0
  .cfi_rel_offset x30, 8
  mov x29, sp
  stp x0, x1, [sp, 16]
  bl hangtrace_route
  mov x16, x0
  ldp x0, x1, [sp, 16]
  ldp x29, x30, [sp], 32
  .cfi_adjust_cfa_offset -32
  .cfi_restore x29
  .cfi_restore x30
  br x16
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
#else
#error "the dlsym stub is written for x86-64 and aarch64"
#endif
