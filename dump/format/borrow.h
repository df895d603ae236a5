// A heartbeat has no detail, and a live file has no stacks. An older snapshot of the process may have them.
#pragma once

#include "dump/format/snapshot.h"

namespace hangtrace {

// Whether the process has made no call since, or is still in a long wait that it was in then.
bool stands_as_before(const Snapshot& newer, const Snapshot& older);

// Gives `newer` what it lacks, as far as that still holds.
void borrow_detail(Snapshot& newer, const Snapshot& older);

}  // namespace hangtrace
