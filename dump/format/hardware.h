// What a process knows of its network and its machine. The numbers of the enumerations are part of the dump
// format.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace hangtrace {

using Duration = std::chrono::nanoseconds;

// Whether NCCL tells the process of each step that crosses the network. It has one slot for a profiler.
enum class Counting : uint8_t { Unknown = 0, On = 1, Off = 2, SlotTaken = 3 };

// The thread that moves a link's steps. It spins for as long as it has work, and sleeps otherwise.
enum class Proxy : uint8_t { Runs = 0, Sleeps = 1, Exited = 2 };

// One end of one channel from one member to another, in steps since the communicator was made.
struct LinkEnd {
  int32_t place = 0;  // whose data it is: a proxy may run another member's steps
  int32_t peer = 0;
  uint32_t channel = 0;
  bool sends = false;
  bool paired = false;    // for sends and receives, which collectives share no connection with
  uint64_t expected = 0;  // that the proxy has been told of
  uint64_t posted = 0;    // a receiver has made room for
  uint64_t moved = 0;     // the sender's GPU has made, or the receiver has got
  uint64_t consumed = 0;  // by the receiver's GPU
  bool busy = false;      // the proxy has not finished all that it was told of
  Proxy proxy = Proxy::Runs;
};

// The links of one membership. There is none where they are not all counted.
struct Traffic {
  uint64_t communicator = 0;  // a Membership::id
  int32_t place = 0;
  uint64_t hash = 0;  // NCCL's own name for the communicator
  Duration quiet{};   // since a count last changed
  std::vector<LinkEnd> ends;
};

// Something abnormal on a node: "mlx5_2 port 1" and "is DOWN".
struct Symptom {
  std::string part;
  std::string text;

  friend auto operator<=>(const Symptom&, const Symptom&) = default;
};

}  // namespace hangtrace
