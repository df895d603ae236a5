// Which NCCL a linked caller means.
#pragma once

#include "shim/nccl/symbols.h"

namespace hangtrace::nccl {

struct Target {
  void* function = nullptr;
  bool traced = false;
};

// An NCCL in the global scope is everyone's, and is remembered in real_function(). One that came in under
// RTLD_LOCAL belongs to the libraries that need it, and others may have a copy of their own, so it is
// remembered by calling module. After a module's first call this takes no lock.
Target linked_target(Symbol symbol, uintptr_t caller) noexcept;

}  // namespace hangtrace::nccl
