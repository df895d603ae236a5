// Turns one run's events into snapshots.
#pragma once

#include "tools/inspector/printed/torch_attempts.h"

namespace hangtrace::printed {

// None if no rank has told of a timeout or an error from NCCL, and none was killed.
std::vector<Snapshot> snapshots_of(const Attempt& attempt, uint64_t salt);

}  // namespace hangtrace::printed
