// Derives smaller facts from a snapshot's larger ones.
#pragma once

#include "dump/format/snapshot.h"

namespace hangtrace {

// Cuts a snapshot down to a heartbeat, whose size does not depend on the number of peers.
void summarize(Snapshot& snapshot);

// The checkpoint before `after`, given the operation at `after`'s position.
Checkpoint step_back(const Checkpoint& after, const Arguments& arguments) noexcept;

}  // namespace hangtrace
