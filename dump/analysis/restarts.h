// Tells apart the runs of a job whose communicators have the same ids every time, as under NCCL_COMM_ID.
#pragma once

#include <vector>

#include "dump/analysis/grouping.h"

namespace hangtrace {

// Keeps the order of `processes` within each run. A machine's processes that could belong to either of two
// runs get a run of their own, so that doubt ends in `unknown` and not in blame.
std::vector<std::vector<ProcessSnapshots>> split_into_runs(const std::vector<ProcessSnapshots>& processes);

}  // namespace hangtrace
