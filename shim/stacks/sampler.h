// Catches a running thread's registers and stack with one perf sample. The thread gets no signal.
#pragma once

#include <optional>

#include "dump/base/files.h"
#include "shim/stacks/unwinder.h"

namespace hangtrace {

// False under any seccomp filter: a process cannot read its filter, which may answer perf_event_open by
// killing.
bool may_sample();

class Sampler {
 public:
  // Empty if the kernel refuses. Call only if `may_sample`.
  static std::optional<Sampler> start(uint32_t thread);

  // Empty until the thread has been caught in user space. Never blocks.
  std::optional<ThreadContext> take() const;

 private:
  Sampler(Descriptor event, Mapping ring) : event_(std::move(event)), ring_(std::move(ring)) {}

  Descriptor event_;
  Mapping ring_;
};

}  // namespace hangtrace
