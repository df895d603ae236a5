// What this process's threads are doing.
#pragma once

#include "shim/stacks/backtraces.h"

namespace hangtrace {

// Fills the threads of the snapshot's detail, the modules that they need, and the snapshot's activity. Takes
// about `window` for measuring CPU use. Sends no signal, takes none of the loader's locks, and cannot crash.
// Children are added only if a thread may be waiting for one.
void add_threads(Snapshot& snapshot, Duration window, bool with_children = false);

}  // namespace hangtrace
