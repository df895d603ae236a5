// Narrows `transport` down, from the steps that each end of each link has counted.
#pragma once

#include "dump/analysis/checkpoint_pool.h"
#include "dump/analysis/job.h"

namespace hangtrace {

// Leaves the report as it is unless every member of some stuck communicator has counts that stand still.
void examine_network(const Job& job, const CheckpointPool& pool, Report& report);

}  // namespace hangtrace
