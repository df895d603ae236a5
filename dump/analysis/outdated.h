// Evidence that no longer shows the job as it is. The lines of a log are printed at different times, the one
// that takes a line back may be lost, and heartbeats may all have stopped.
#pragma once

#include <span>

#include "dump/analysis/occasion.h"
#include "dump/analysis/report.h"

namespace hangtrace {

// In jobs that are judged from lines, takes the positions out of the snapshots that no longer show where
// their process is: another rank has finished what they have yet to reach, or they are the last heartbeat of
// a process that was still moving. Returns those, in order of address.
std::vector<const Snapshot*> forget_outdated(std::span<Snapshot* const> snapshots);

// For input with a stuck line that cannot be read: no job that is judged from lines is then known to be
// healthy.
void doubt_health(Report& report);

// Whether it had made a call within half the timeout.
bool was_just_busy(const Snapshot& snapshot);

// Heartbeats that have stopped cannot show that a job is healthy, nor that a rank is late. Where no process
// has seen them stop, only the wall clock can tell.
void doubt_old_heartbeats(Report& report, const Occasion& occasion);

}  // namespace hangtrace
