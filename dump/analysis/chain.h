// The path through the wait graph that a report prints.
#pragma once

#include "dump/analysis/ends.h"

namespace hangtrace {

// Fills the report's waits and chain. The graph's first `roots` nodes are its roots.
void trace_chain(const Job& job, Launches& launches, const WaitGraph& graph, size_t roots,
                 const Ending& ending, Report& report);

}  // namespace hangtrace
