// The lines of a log are printed at different times, and the one that takes a line back may be lost.
#pragma once

#include <span>

#include "dump/analysis/report.h"

namespace hangtrace {

// In jobs that are judged from lines, takes the positions out of the snapshots that no longer show where
// their process is: another rank has finished what they have yet to reach, or they are the last heartbeat of
// a process that was still moving. Returns those, in order of address.
std::vector<const Snapshot*> forget_outdated(std::span<Snapshot* const> snapshots);

// For input with a stuck line that cannot be read: no job that is judged from lines is then known to be
// healthy.
void doubt_health(Report& report);

}  // namespace hangtrace
