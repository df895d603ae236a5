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

// Where a reader of one file left off.
struct Bookmark {
  uint64_t last = 0;           // the id
  std::vector<uint64_t> open;  // descending: the ids up to that whose slots may still bear on the state
};

struct Reading {
  // It is moved on. With one, a read copies only the records that bear on the state, and looks only at those
  // and the new ones. The snapshot is the same.
  Bookmark* bookmark = nullptr;
  bool vanished = false;
  bool foreign = false;  // the view maps another process's file
};

// Takes no lock and never blocks, so the writer may be running, frozen or dead. Whatever is half-written
// is left out. The snapshot is as of the writer's last sign of life.
Snapshot read(const View& view, Depth depth, const Reading& reading = {});

// Its communicators alone, which costs little.
std::vector<Membership> read_memberships(const View& view);

}  // namespace hangtrace::live
