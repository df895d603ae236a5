// Counts one thread's allocations and system calls. Its library has to be preloaded.
#pragma once

#include <cstdint>
#include <functional>

namespace hangtrace::bench {

struct SideEffects {
  int64_t allocations = 0;
  int64_t system_calls = 0;  // 0, 1 for any number, or -1 if this kernel cannot tell
};

// Runs `work` twice and counts the second time. Its first system call then is noticed and not carried out.
SideEffects witness(const std::function<void()>& work);

}  // namespace hangtrace::bench
