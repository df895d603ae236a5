// What is known of a job besides its snapshots. The watchdog knows none of this.
#pragma once

#include <optional>
#include <unordered_set>

#include "dump/format/snapshot.h"

namespace hangtrace {

struct Occasion {
  // The reader's, since 1970. It can show that heartbeats have stopped, and never decides who is to blame.
  std::optional<Duration> wall_clock;
  // The job was asked for its dumps, and these processes have answered.
  std::optional<std::unordered_set<uint64_t>> answered;
  // The timeout that paced the heartbeats, where the snapshots have been given another.
  Duration own_timeout{};

  [[nodiscard]] Duration pace_of(const Snapshot& snapshot) const noexcept {
    return own_timeout != Duration{} ? own_timeout : snapshot.timeout;
  }
};

}  // namespace hangtrace
