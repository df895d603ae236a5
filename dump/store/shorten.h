// Cuts a dump down to its share of a store, which keeps a whole job's in memory.
#pragma once

#include "dump/format/snapshot.h"

namespace hangtrace::store {

// The larger the job, the less history is kept around the oldest pending operation. A very large job also
// loses the stacks of threads that neither drive it nor run. The state, and so the verdict, is unchanged.
Snapshot shortened(const Snapshot& snapshot);

}  // namespace hangtrace::store
