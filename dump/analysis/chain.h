// The path through the wait graph that a report prints.
#pragma once

#include "dump/analysis/ends.h"

namespace hangtrace {

// Fills the report's waits, chain and omission. The graph's first `roots` nodes are its roots.
void trace_chain(const Job& job, Launches& launches, const WaitGraph& graph, size_t roots,
                 const Ending& ending, Report& report);

// Sets the report's omission, from the detail that its snapshots have now.
void find_skipped_call(Report& report);

}  // namespace hangtrace
