#include "tools/benchmarks/witness.h"

#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" void* __libc_malloc(size_t size);

namespace {

[[gnu::tls_model("initial-exec")]] thread_local int64_t allocations = 0;
volatile char system_call_filter = SYSCALL_DISPATCH_FILTER_ALLOW;

}  // namespace

extern "C" void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

namespace hangtrace::bench {

SideEffects witness(const std::function<void()>& work) {
  (void)std::signal(SIGSYS, [](int /*signal*/) { system_call_filter = SYSCALL_DISPATCH_FILTER_ALLOW; });
  const volatile bool watching =
      prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &system_call_filter) == 0;
  int64_t before = 0;
  // Volatile, so that the compiler does not give each round a call site of its own.
  const volatile char filters[] = {SYSCALL_DISPATCH_FILTER_ALLOW, SYSCALL_DISPATCH_FILTER_BLOCK};
  const volatile int rounds = 2;
  for (int round = 0; round < rounds; ++round) {
    before = allocations;
    system_call_filter = filters[round];
    work();
  }
  const bool tripped = system_call_filter == SYSCALL_DISPATCH_FILTER_ALLOW;
  system_call_filter = SYSCALL_DISPATCH_FILTER_ALLOW;
  prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0);
  return {allocations - before, !watching ? -1 : tripped ? 1 : 0};
}

}  // namespace hangtrace::bench
