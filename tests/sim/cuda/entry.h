// The way into every driver call: it is counted, perhaps made to fail, and run under the mutex.
#pragma once

#include <string_view>
#include <type_traits>

#include "tests/sim/cuda/machine.h"

namespace hangtrace::sim::cuda {

// Counts the call made from the code at `caller`, and gives its planted failure, if any.
CUresult admit(std::string_view symbol, const void* caller);
// Counts a launch by the driver call that this thread is in.
void count_kernel(std::string_view name);

// `body` takes the Lock if it waits, and returns nothing if it only ever fails by throwing.
template <typename Body>
CUresult locked(const Body& body) {
  Lock lock(machine().mutex);
  try {
    if constexpr (std::is_invocable_v<Body, Lock&>) {
      body(lock);
    } else if constexpr (std::is_void_v<std::invoke_result_t<Body>>) {
      body();
    } else {
      return body();
    }
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    return failure.result;
  }
}

// Always inlined, so that the return address is the exported function's.
template <typename Body>
[[gnu::always_inline]] inline CUresult enter(const char* symbol, const Body& body) {
  const CUresult admitted = admit(symbol, __builtin_return_address(0));
  return admitted != CUDA_SUCCESS ? admitted : locked(body);
}

template <typename T>
T& output(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

}  // namespace hangtrace::sim::cuda
