// Where in the program a call was made, or a thread is.
#pragma once

#include <string>

#include "dump/format/snapshot.h"

namespace hangtrace {

// "train.py:212 in step", or as much of that as is known.
std::string frame_text(const Detail& detail, const Frame& frame);

// The innermost frame that is the user's own: outside the standard library, site-packages and the system's
// libraries. Null if the stack is empty.
const Frame* users_frame(const Detail& detail, const Stack& stack);

// The user's frame of a call site; empty if the snapshot does not have it.
std::string site_text(const Snapshot& snapshot, uint32_t site);

}  // namespace hangtrace
