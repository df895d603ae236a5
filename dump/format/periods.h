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

// How often a process stamps its live file.
constexpr Duration pulse_period(Duration timeout) noexcept {
  return std::min<Duration>(timeout / 32, std::chrono::milliseconds(100));
}

// Processes whose last pulses are closer than this went together.
constexpr Duration kTogether = std::chrono::milliseconds(400);

}  // namespace hangtrace
