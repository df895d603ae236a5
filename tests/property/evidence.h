// The snapshots that a watchdog or the inspector would have of a world.
#pragma once

#include "tests/property/world.h"

namespace hangtrace::model {

using Evidence = std::vector<Snapshot>;

// While the job runs. The snapshots of running ranks are up to half a timeout older than `now`.
Evidence gather_live(const World& world, Duration now, Dice& dice);

// After a scheduler has killed every rank at about `now`. Some nodes leave their live files, and the
// others only their last heartbeats.
Evidence gather_after_kill(const World& world, Duration now, Dice& dice);

// What a reader finds in the log of a job that had no exchange. Each rank that runs has printed a line, at a
// moment of its own. `vague` percent of the lines vouch for one wait only, or take the earlier ones back.
Evidence gather_from_log(const World& world, int vague, Dice& dice);

// Adds the full dumps that every rank saves for a report at about `now`.
void add_saved_dumps(Evidence& evidence, const World& world, Duration now, Dice& dice);

// Drops all that some ranks left: at least one, and not all.
void withhold(Evidence& evidence, const World& world, Dice& dice);

// Whether a process on the rank's node outlasts the job, and so can tell dead from frozen.
bool has_neighbour(const World& world, int rank);

}  // namespace hangtrace::model
