// Ties the shim together. Nothing exists until the process is plainly a rank, or creates a communicator:
// shells and launchers load this library too.
#pragma once

#include <atomic>

#include "shim/record/request.h"

namespace hangtrace {

class Links;
class Recorder;

// Set for good by HANGTRACE_ENABLE=0 or a failure.
extern std::atomic<bool> switched_off;

inline bool passes_through() noexcept { return switched_off.load(std::memory_order_relaxed); }

// Reads the settings if that has not been done.
bool is_enabled() noexcept;
// HANGTRACE_LINKS, once `is_enabled` has been true.
bool counts_links() noexcept;
// Null until the first communicator is being made, and in a forked child.
Links* traced_links() noexcept;

// Starts the watchdog ahead of the first communicator, if the process is plainly a rank by now. For the job's
// own threads, whenever a library may have been loaded; `uses_nccl` if that is known. It leaves errno alone.
void wake_if_a_rank(bool uses_nccl = false) noexcept;

// Records around one real call. A library may call its own exports, so a thread that is inside one records
// nothing. It may also call another library on any thread, so only that of the first communicator is traced.
// It leaves errno alone, and a failure turns tracing off with a warning.
class TracedCall {
 public:
  TracedCall(const Request& request, const Caller& caller) noexcept;
  TracedCall(const TracedCall&) = delete;
  TracedCall& operator=(const TracedCall&) = delete;
  ~TracedCall();

  void finish(Result result) noexcept;

 private:
  const Request& request_;
  Recorder* recorder_ = nullptr;
  bool outermost_ = false;
};

}  // namespace hangtrace
