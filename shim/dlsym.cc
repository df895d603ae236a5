// Wraps dlsym, for programs that look NCCL's calls up instead of linking them.
//
// The real dlsym finds its caller from the return address, which decides what RTLD_NEXT and RTLD_DEFAULT
// mean. So the export is a stub that asks `hangtrace_route` where to go and then jumps, leaving that address
// alone. The route for other names may run before anything is initialised, even inside malloc.
#include "shim/base/real_dlsym.h"
#include "shim/mpi/calls.h"
#include "shim/nccl/lookups.h"
#include "shim/paddle/lookups.h"
#include "shim/runtime/runtime.h"

namespace hangtrace {

extern "C" [[gnu::used, gnu::visibility("hidden")]] HANGTRACE_EARLY Dlsym
hangtrace_route(void* handle, const char* name) noexcept {
  if (after(name, "nccl") != nullptr) return nccl::route(handle, name);
  if (after(name, "MPI_") != nullptr) return mpi::route(handle, name);
  if (after(name, "InitPlugin") != nullptr) return paddle::route(handle, name);
  // Python has just loaded an extension.
  if (after(name, "PyInit_") != nullptr) wake_if_a_rank();
  return next_dlsym();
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
