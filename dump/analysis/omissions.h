// Finds the calls that one history has and another lacks.
#pragma once

#include "dump/analysis/report.h"

namespace hangtrace {

// `second_is_blamed` is whether the first side is known to be right.
std::optional<Omission> find_omission(const Mismatch& mismatch, bool second_is_blamed);

// Skipped calls pair with the peer's next ones if their arguments are equal, and the rank ends up short. Only
// the call sites show it.
std::optional<Omission> find_omission(const RankOperation& waiter, const RankInfo& absent, uint32_t channel);

// Sets the omission behind a wait, from the detail that the report's snapshots have now. If the ranks that
// wait are fewer than those that they wait for, the extra calls are theirs, and the verdict becomes a
// mismatch.
void explain_shortfall(Report& report);

// The order of two threads' calls is a matter of chance, so neither side has left one out.
std::optional<std::pair<RankOperation, Operation>> find_race(const Mismatch& mismatch);

}  // namespace hangtrace
