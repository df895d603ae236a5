// Step two: align the ranks' histories and find the first disagreement.
#pragma once

#include "dump/analysis/checkpoint_pool.h"
#include "dump/analysis/job.h"

namespace hangtrace {

// Fills the report and returns true if ranks disagree. `overdue` says that the job has waited out its
// timeout, after which members that have not come to the position are no longer waited for.
bool find_mismatch(const Job& job, const CheckpointPool& pool, bool overdue, Report& report);

}  // namespace hangtrace
