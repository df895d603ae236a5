// Paddle finds a custom device's plugin with dlsym.
// Safe from any thread. It waits for the loader's lock, as the real lookup does, and leaves errno alone.
#pragma once

#include "shim/base/real_dlsym.h"

namespace hangtrace::paddle {

// The function that is to answer a dlsym with these arguments. Only Paddle itself is given a substitute.
Dlsym route(void* handle, const char* name) noexcept;

}  // namespace hangtrace::paddle
