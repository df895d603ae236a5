// Waits that count before the timeout has passed: the job gave them up, was killed in them, or is asked.
#pragma once

#include "dump/analysis/job.h"
#include "dump/analysis/occasion.h"

namespace hangtrace {

// `failure` is what the job's deaths and errors alone show. The earlier cause wins, and if that is a wait,
// the ranks that were only ended for it count as running.
std::optional<Report> judge_early(Job& job, const Occasion& occasion, std::optional<Report> failure);

std::optional<Lull> find_lull(const Job& job, const Occasion& occasion);

}  // namespace hangtrace
