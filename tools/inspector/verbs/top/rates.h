// What only successive snapshots show: how fast a rank moves, and whether it is still heard.
#pragma once

#include <map>
#include <unordered_map>

#include "tools/inspector/verbs/top/board.h"

namespace hangtrace::inspector::top {

class Rates {
 public:
  using Clock = std::chrono::steady_clock;

  // Begins a look, and forgets the processes that the last one did not see.
  void begin(Clock::time_point now);
  // For how long the looks have found this same snapshot of its process. Comes before the two below.
  Duration unchanged_for(const Snapshot& snapshot);
  // Whether any two of the looks have differed in it.
  [[nodiscard]] bool has_moved(const Snapshot& snapshot) const {
    return processes_.at(snapshot.instance).moved;
  }
  // On the snapshot's own clock, over about the last second or since the snapshot before if that is longer.
  std::optional<double> rate(const Snapshot& snapshot, const Membership& member, const Standing& standing);

 private:
  struct Point {
    Duration pulse{};
    uint64_t collectives = 0;
    std::optional<uint64_t> transfers;
  };
  struct Window {
    Point older;
    Point newer;
  };
  struct Process {
    Duration pulse{};
    Clock::time_point changed;
    Clock::time_point seen;
    bool moved = false;
    std::map<std::pair<uint64_t, int32_t>, Window> windows;  // by communicator and rank in it
  };

  Clock::time_point now_;
  std::unordered_map<uint64_t, Process> processes_;  // by instance
};

}  // namespace hangtrace::inspector::top
