// Which of the ranks that have failed was the first. A launcher ends the others once one has, and ranks give
// up on the errors that a failure causes.
#pragma once

#include <unordered_map>

#include "dump/analysis/job.h"

namespace hangtrace {

// It vanished by its own doing, so nobody ended it along with the rest.
bool died_of_a_fault(const Snapshot& snapshot) noexcept;
// It did not end as a process does that has lost a peer, or that a launcher ends for that.
bool needs_no_other_cause(const Snapshot& snapshot) noexcept;

// For each process that has vanished, how long the others are known to have waited for it since. They
// finished its last collective when it did.
std::unordered_map<uint64_t, Duration> waits_for_the_vanished(std::span<const Snapshot* const> snapshots);

// Those of the crashed `ranks` that no other is known to have preceded. Where one of them may be the victim
// of a rank that has gone silent, that rank is named too, or instead. Where it may be that of one that is not
// heard, the cause is Victim.
std::vector<Culprit> first_to_go(const Job& job, std::vector<uint32_t> ranks);

// Whether the rest of the job is known to have carried on without the rank.
bool was_survived(const Job& job, uint32_t rank);

}  // namespace hangtrace
