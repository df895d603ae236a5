// Which of the ranks that have failed was the first. A launcher ends the others once one has, and ranks give
// up on the errors that a failure causes.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "dump/analysis/job.h"

namespace hangtrace {

bool is_memory_fault(uint32_t signal) noexcept;
bool was_told_to_end(const Snapshot& snapshot) noexcept;
bool closed_everything(const Snapshot& snapshot) noexcept;
// A program may post a receive that nobody answers, and abort it on its way to a clean end.
bool is_cancelled_receive(const Snapshot& snapshot, const Operation& operation) noexcept;
// It vanished by its own doing, so nobody ended it along with the rest.
bool died_of_a_fault(const Snapshot& snapshot) noexcept;
// It did not end as a process does that has lost a peer, or that a launcher ends for that.
bool needs_no_other_cause(const Snapshot& snapshot) noexcept;

// The processes that were not killed together with the rest of their nodes, however soon those followed.
std::unordered_set<uint64_t> gone_before_their_nodes(std::span<const Snapshot* const> snapshots);
// Whether the rank exited with an error of its own, and the job was killed after that.
bool was_fatal_exit(const Job& job, uint32_t rank);

// For each process that has vanished, how long the others are known to have waited or lived since. They
// finished its last collective when it did.
std::unordered_map<uint64_t, Duration> waits_for_the_vanished(std::span<const Snapshot* const> snapshots);

// Those of the crashed `ranks` that no other is known to have preceded. Where one of them may be the victim
// of a rank that has gone silent, that rank is named too, or instead. Where it may be that of one that is not
// heard, the cause is Victim.
std::vector<Culprit> first_to_go(const Job& job, std::vector<uint32_t> ranks);

// Whether the rest of the job is known to have made a communicator without the rank; or also, to have carried
// on in any way; or also, to have ended well.
bool has_regrouped_without(const Job& job, uint32_t rank);
bool was_left_behind(const Job& job, uint32_t rank);
bool was_survived(const Job& job, uint32_t rank);

}  // namespace hangtrace
