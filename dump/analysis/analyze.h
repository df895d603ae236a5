// Snapshots in, verdicts out. The watchdog and the inspector both call this.
// All of this folder is pure: it reads no clock and no file, runs on any thread, and throws only
// std::bad_alloc.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "dump/analysis/checkpoint_pool.h"
#include "dump/analysis/occasion.h"
#include "dump/analysis/report.h"

namespace hangtrace {

// Returns once it has run both tasks, which are independent.
using Task = std::function<void()>;
using RunBoth = void (*)(const Task&, const Task&);
void in_turn(const Task& one, const Task& other);

// One report per job, oldest first. A process may have several snapshots.
// `pool` has the checkpoints that were taken from the snapshots, if any were.
std::vector<Report> analyze(std::span<const Snapshot* const> snapshots, const CheckpointPool& pool = {},
                            RunBoth run_both = in_turn, const Occasion& occasion = {});

// For a report whose snapshots have gained their detail and are otherwise unchanged. Returns false if the
// verdict may depend on that, so that the job has to be judged again.
bool sharpen(Report& report);

}  // namespace hangtrace
