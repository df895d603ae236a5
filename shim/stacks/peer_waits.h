// The frames that show a sleeping thread to be waiting for other ranks outside NCCL.
#pragma once

#include <optional>

#include "dump/format/snapshot.h"

namespace hangtrace {

struct PeerWait {
  // What tells many short waits from one long one.
  enum class Ends : uint8_t {
    WhenItRuns,    // the call sleeps until it is over
    WhenItReads,   // it polls a file, and reads only what is new
    WhenItLeaves,  // it polls, and is made once at start-up
  };
  Call library = Call::Unknown;
  Ends ends = Ends::WhenItRuns;
};

// Native frames need their names.
std::optional<PeerWait> find_peer_wait(const Stack& stack);

// Whether the thread waits for ranks that it has started, so that its process is none.
bool is_launching(const Stack& stack);

}  // namespace hangtrace
