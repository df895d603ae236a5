// The wrappers, all made from the table and all taking one path.
//
// This code runs on the job's threads. It never throws, changes errno, a result or the current CUDA
// context, or waits without a bound, and whatever goes wrong in it, the real call is made.
#include "shim/nccl/callers.h"
#include "shim/runtime/runtime.h"

namespace hangtrace::nccl {
namespace {

template <Route Way, Symbol Name, class Ask, class Invoke>
[[gnu::always_inline]] inline int intercept(const Caller& caller, Ask ask, Invoke invoke) {
  void* real = real_function(Way, Name).load(std::memory_order_acquire);
  if (real == nullptr) {
    const Target target = linked_target(Name, caller.return_address);
    if (!target.traced) return target.function != nullptr ? invoke(target.function) : kSystemError;
    real = target.function;
  }
  if (passes_through()) return invoke(real);
  auto request = ask();
  request.source = &kSource;
  TracedCall call(request, caller);
  const int code = invoke(real);
  call.finish(result_of(request, code));
  return code;
}

}  // namespace

#define HANGTRACE_BODY(route, name, parameters, arguments, request)                       \
  {                                                                                       \
    const Caller caller{reinterpret_cast<uintptr_t>(__builtin_return_address(0)),         \
                        reinterpret_cast<uintptr_t>(__builtin_frame_address(0))};         \
    return intercept<Route::route, Symbol::name>(                                         \
        caller, [&] { return request; },                                                  \
        [&](void* real) { return reinterpret_cast<int(*) parameters>(real) arguments; }); \
  }

#define HANGTRACE_WRAPPERS(name, parameters, arguments, request)                                   \
  extern "C" [[gnu::visibility("default")]] int name parameters HANGTRACE_BODY(                    \
      Linked, name, parameters, arguments, request) namespace {                                    \
    int looked_up_##name parameters HANGTRACE_BODY(LookedUp, name, parameters, arguments, request) \
  }

HANGTRACE_CALLS(HANGTRACE_WRAPPERS)

void* wrapper_of(Route route, Symbol symbol) noexcept {
  switch (symbol) {
#define HANGTRACE_CASE(name, ...)                                    \
  case Symbol::name:                                                 \
    return route == Route::Linked ? reinterpret_cast<void*>(&(name)) \
                                  : reinterpret_cast<void*>(&looked_up_##name);
    HANGTRACE_CALLS(HANGTRACE_CASE)
    default:
      return nullptr;
  }
}

}  // namespace hangtrace::nccl
