// Derives smaller facts from a snapshot's larger ones.
#pragma once

#include "dump/format/snapshot.h"

namespace hangtrace {

// Cuts a snapshot down to a heartbeat, whose size does not depend on the number of peers.
void summarize(Snapshot& snapshot);

// The same for a channel and those that it pairs with.
uint64_t sequence_of(const Snapshot& snapshot, const Channel& channel);

// The checkpoint before `after`, given the operation at `after`'s position.
Checkpoint step_back(const Checkpoint& after, const Arguments& arguments) noexcept;

// Whether it is a finished collective that no member can finish before all have reached it.
bool is_finished_by_all(const Operation& operation) noexcept;

// Leaves the process and its communicators, with their positions marked as not known. If `wait` is one of its
// pending operations, that launch and that communicator's positions stay. It then knows what a line does.
void forget_positions(Snapshot& snapshot, const Operation* wait = nullptr);

}  // namespace hangtrace
