// For programs that look NCCL's calls up instead of linking them.
// Safe from any thread. It waits for the loader's lock, as the real lookup does, and leaves errno alone.
#pragma once

#include "shim/base/real_dlsym.h"

namespace hangtrace::nccl {

// The function that is to answer a dlsym with these arguments. It substitutes a wrapper only where the real
// lookup succeeds.
Dlsym route(void* handle, const char* name) noexcept;

}  // namespace hangtrace::nccl
