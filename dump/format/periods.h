// The durations that the analysis and the watchdog derive from the timeout.
#pragma once

#include <algorithm>

#include "dump/format/snapshot.h"

namespace hangtrace {

constexpr Duration heartbeat_period(Duration timeout) noexcept { return timeout / 8; }

// A heartbeat this old has stopped. Snapshots of running ranks are therefore at most this far apart.
constexpr Duration stale_after(Duration timeout) noexcept {
  return std::max<Duration>(timeout / 2, std::chrono::seconds(1));
}

// By a reader's wall clock, which may differ from the writer's by a few seconds.
constexpr Duration too_old_after(Duration timeout) noexcept {
  return timeout + std::max<Duration>(timeout, std::chrono::seconds(3));
}

// A wait this old is more than a moment of a running job.
constexpr Duration settled_after(Duration timeout) noexcept { return timeout / 8; }

// How often a process looks for waits outside NCCL. One that has settled has been seen twice.
constexpr Duration look_period(Duration timeout) noexcept { return settled_after(timeout) / 2; }

// An operation that is given up after this was stuck, and not merely under way.
constexpr Duration worth_giving_up_after(Duration timeout) noexcept {
  return std::min<Duration>(settled_after(timeout), std::chrono::seconds(1));
}

// How often a process stamps its live file.
constexpr Duration pulse_period(Duration timeout) noexcept {
  return std::min<Duration>(timeout / 32, std::chrono::milliseconds(100));
}

// Processes whose last pulses are closer than this went together.
constexpr Duration kTogether = std::chrono::milliseconds(400);

// A signal to a whole job reaches the processes of a node within this. A launcher takes longer to act on a
// death.
constexpr Duration kOneSignal = std::chrono::milliseconds(40);

}  // namespace hangtrace
