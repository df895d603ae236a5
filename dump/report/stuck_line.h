// What a stuck rank says when it cannot be compared with the others.
#pragma once

#include <string>

#include "dump/format/snapshot.h"

namespace hangtrace {

std::string stuck_line(const Snapshot& snapshot, const Operation& operation);

}  // namespace hangtrace
