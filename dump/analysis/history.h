// Looks things up in one snapshot's history.
#pragma once

#include <map>

#include "dump/format/snapshot.h"

namespace hangtrace {

// The operations of a channel that the snapshot still holds, by position.
using History = std::map<uint64_t, const Operation*>;
History history_of(const Snapshot& snapshot, uint32_t channel);

// Null if the snapshot has no detail or the operation no call site.
const Stack* call_site(const Snapshot& snapshot, uint32_t site);

// Equal in two processes when they made a call from the same lines of the same program; 0 if unknown.
uint64_t site_key(const Snapshot& snapshot, uint32_t site);

}  // namespace hangtrace
