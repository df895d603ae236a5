// The part of a snapshot that goes into a line of a log. What is left out is unknown to the analysis, and
// never looks like something that did not happen.
#pragma once

#include <string>

#include "dump/format/snapshot.h"

namespace hangtrace {

// The code of as much of the snapshot as `room` characters hold, the most telling first. It always has the
// process and one communicator. `wait` is null or one of the snapshot's pending operations. All of the
// snapshot's call sites and modules go in, so the caller drops those that are not needed.
std::string excerpt_code(const Snapshot& snapshot, const Operation* wait, size_t room);

}  // namespace hangtrace
