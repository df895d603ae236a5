// Looks things up in one snapshot's history.
#pragma once

#include <map>

#include "dump/format/snapshot.h"

namespace hangtrace {

// The operations of a channel that the snapshot still holds, by position.
using History = std::map<uint64_t, const Operation*>;
History history_of(const Snapshot& snapshot, uint32_t channel);

// The recorded checkpoints of a channel and one for each position in its history; empty if that adds none.
std::vector<Checkpoint> derive_checkpoints(const Snapshot& snapshot, uint32_t channel,
                                           const std::vector<Checkpoint>& recorded);
// Null if there is none at that position.
const Digest* digest_at(const std::vector<Checkpoint>& checkpoints, uint64_t position);

// Null if the snapshot has no detail or the operation no call site.
const Stack* call_site(const Snapshot& snapshot, uint32_t site);

// Equal in two processes when they made a call from the same lines of the same program; 0 if unknown.
uint64_t site_key(const Snapshot& snapshot, uint32_t site);

// The exception that was being handled when the call was made, or null.
const Exception* exception_at(const Snapshot& snapshot, const Operation& operation);

}  // namespace hangtrace
