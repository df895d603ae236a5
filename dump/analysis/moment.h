// The verdict on one job at one moment.
#pragma once

#include <span>

#include "dump/analysis/checkpoint_pool.h"
#include "dump/analysis/occasion.h"
#include "dump/analysis/report.h"

namespace hangtrace {

// Takes one snapshot per process. `round` is that of the report for which they were saved, or 0.
Report judge_moment(std::span<const Snapshot* const> snapshots, const CheckpointPool& pool, uint32_t round,
                    const Occasion& occasion);

}  // namespace hangtrace
