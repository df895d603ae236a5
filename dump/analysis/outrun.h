// A wait that is short beside the time between heartbeats may be newer than a rank's last one. What such a
// heartbeat seems to show is then no ground for a verdict.
#pragma once

#include <unordered_set>

#include "dump/analysis/follower.h"
#include "dump/analysis/occasion.h"

namespace hangtrace {

// Whether it is known to be from the end of the wait or later.
bool is_final(const Snapshot& snapshot, const Occasion& occasion);

// Takes ranks out of the culprits. `cause` is why nobody is named, if none is left.
void spare(Report& report, Cause cause, const std::function<bool(const Culprit&)>& is_doubtful);
void spare_the_outrun(const Job& job, Report& report, const Occasion& occasion);

// Where the exchange lags, the dumps of one round may lie far apart. That of a rank which has just made the
// call before is older than most of the wait.
void spare_early_answers(Report& report);

// A wait may have grown long for another reason, with a GPU only now taking its usual time.
void spare_busy_gpus(const Job& job, Report& report);

// For waits that seem to be ending: a rank that has only just come may have stopped then.
std::optional<Report> doubt_fresh_arrivals(const Job& job, Launches& launches, const Follower::Roots& roots,
                                           const Occasion& occasion);

// The network is not to blame if a rank may have frozen in the operation, or may only be the last to finish
// it. `operations` are the unusual waits.
void doubt_transport(Report& report, const std::unordered_set<const Operation*>& operations,
                     const Occasion& occasion);

}  // namespace hangtrace
