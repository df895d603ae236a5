// What this process's threads are doing.
#pragma once

#include "dump/format/snapshot.h"

namespace hangtrace {

// Loads what `add_threads` needs. It asks the loader, so it is for one of the job's own threads.
void prepare_for_stacks() noexcept;

// Fills the threads of the snapshot's detail, the modules that they need, and the snapshot's activity. Takes
// about `window` for measuring CPU use. Sends no signal, takes none of the loader's locks, and cannot crash.
void add_threads(Snapshot& snapshot, Duration window);

}  // namespace hangtrace
