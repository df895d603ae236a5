// Ties the shim together. Nothing exists until the job creates its first communicator: shells and launchers
// load this library too.
#pragma once

#include <atomic>

#include "shim/intercept/symbols.h"

namespace hangtrace {

class Recorder;

// Set for good by HANGTRACE_ENABLE=0 or a failure.
extern std::atomic<bool> switched_off;

inline bool passes_through() noexcept { return switched_off.load(std::memory_order_relaxed); }

// Reads the settings if that has not been done.
bool is_enabled() noexcept;

// Whether calls to `function` can be traced. Warns once if it belongs to a second NCCL.
bool may_trace(void* function) noexcept;

// Records around one real call. NCCL calls its own exports, so a thread that is inside one records nothing.
class TracedCall {
 public:
  TracedCall(const Request& request, const Caller& caller) noexcept;
  TracedCall(const TracedCall&) = delete;
  TracedCall& operator=(const TracedCall&) = delete;
  ~TracedCall();

  int finish(int result) noexcept;

 private:
  const Request& request_;
  Recorder* recorder_ = nullptr;
  bool outermost_ = false;
};

}  // namespace hangtrace
