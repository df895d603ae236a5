// Turns a live file into a snapshot.
#pragma once

#include "dump/format/snapshot.h"
#include "dump/live/layout.h"

namespace hangtrace::live {

enum class Depth : uint8_t {
  Summary,  // a heartbeat: its size does not grow with the communicators'
  State,
  Full,
};

// Takes no lock and never blocks, so the writer may be running, frozen or dead. Whatever is half-written
// is left out. The snapshot is as of the writer's last sign of life.
Snapshot read(const View& view, Depth depth, bool vanished = false);

// Its communicators alone, which costs little.
std::vector<Membership> read_memberships(const View& view);

}  // namespace hangtrace::live
