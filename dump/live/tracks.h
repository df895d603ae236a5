// Reads what the GPU has counted on a channel of a captured communicator.
// It takes no lock, and leaves out what is half-written or damaged.
#pragma once

#include <vector>

#include "dump/live/scan.h"

namespace hangtrace::live {

// Continues `channel` from where the host's count ends. Returns the operations that the track still holds,
// oldest first; those that are not finished are always among them, or the oldest of them is.
std::vector<Operation> read_track(const Scan& scan, uint32_t index, Channel& channel);

}  // namespace hangtrace::live
