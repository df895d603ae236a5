// The lines of a log are printed at different times, and the one that takes a line back may be lost.
#pragma once

#include <span>
#include <unordered_set>

#include "dump/format/snapshot.h"

namespace hangtrace {

// In jobs that are judged from lines, the snapshots that no longer show where their process is: another rank
// has finished what they have yet to reach, or they are the last heartbeat of a process that was still
// moving. forget_positions() makes them harmless. Empty if no snapshot is from a log.
std::unordered_set<const Snapshot*> find_outdated(std::span<const Snapshot* const> snapshots);

}  // namespace hangtrace
