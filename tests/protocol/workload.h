// The job itself: ranks that compute, and meet in one AllReduce after another.
#pragma once

#include "tests/property/dice.h"
#include "tests/protocol/scenario.h"

namespace hangtrace::simulation {

class Workload {
 public:
  struct Rank {
    uint64_t instance = 0;
    Time started{};
    Time calls_at{};  // the next operation
    uint64_t issued = 0;
    Time issued_at{};
    uint64_t finished = 0;  // as far as it has seen
    Time finished_at{};
    bool error = false;
    Time stopped = kNever;   // since when it has not run
    Time looked = kLongAgo;  // at itself, which is a pulse too
    Time resumed = kLongAgo;
    bool dead = false;
    bool terminated = false;
    uint32_t signal = 0;
    std::optional<Time> noticed;

    [[nodiscard]] bool runs() const { return stopped == kNever; }
  };

  Workload(const Scenario& scenario, Time start, uint64_t run);

  // When it next changes by itself.
  [[nodiscard]] Time next_change() const;
  void advance(Time now);
  // A node's clock is this far ahead of the simulation's.
  [[nodiscard]] Duration offset(int rank) const;
  [[nodiscard]] Time pulse(int rank, Time now) const;
  // As a neighbour reads it from the live file, or the process itself if that is `own`.
  Snapshot snapshot(int rank, Time now, bool own);
  [[nodiscard]] Membership membership(int rank) const;
  [[nodiscard]] Time last_finish() const { return last_finish_; }

  std::vector<Rank> ranks;

 private:
  const Scenario& scenario_;
  model::Dice dice_;
  uint64_t communicator_;
  uint64_t finished_ = 0;
  Time last_finish_;
};

}  // namespace hangtrace::simulation
