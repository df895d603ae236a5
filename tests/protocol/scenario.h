// What happens to one simulated job. A seed decides all of it.
#pragma once

#include <string>
#include <vector>

#include "dump/protocol/periods.h"

namespace hangtrace::simulation {

// Times count from the start of the job.
struct Span {
  Time from = kNever;
  Time until = kNever;

  [[nodiscard]] bool has(Time time) const { return time >= from && time < until; }
};

enum class Fault : uint8_t {
  None,
  SlowRank,  // within the timeout
  LateRank,
  Death,
  Freeze,
  NodeLoss,
  Preemption,  // every rank is killed
  Suspension,  // every rank is stopped, and continued
};

enum class Weather : uint8_t {
  Fair,
  SlowReads,  // a pass over the heartbeats takes 0.55 timeouts
  SlowCalls,
  Cached,  // for 60 s, on each node
  Outage,  // every call fails for a while, and what was there may be lost
  CutOff,  // the calls of one node fail
  Split,   // the first node has a folder of its own
};

struct Scenario {
  explicit Scenario(uint64_t from_seed);

  [[nodiscard]] int ranks() const { return nodes * ranks_each; }
  [[nodiscard]] int node_of(int rank) const { return rank / ranks_each; }
  [[nodiscard]] std::string kind() const;
  [[nodiscard]] std::string text() const;

  uint64_t seed;
  Duration timeout;
  int nodes;
  int ranks_each;
  Duration step;  // the longest that a rank usually computes between two operations
  bool store;
  bool aborts;
  bool reused_ids = false;
  bool restart = false;  // an earlier run has hung in the same place
  bool signals_known;

  Fault fault;
  int culprit;
  Span faulty;
  uint32_t signal = 0;
  // What follows a death.
  int victim = -1;  // aborts as a result
  Duration victim_after{};
  bool victim_sees_an_error = false;
  Duration node_ended_after = kNever;  // by the launcher
  Duration job_ended_after = kNever;
  // During a hang, another rank dies or freezes for a reason of its own.
  int bystander = -1;
  Time bystander_at{};
  bool bystander_dies = false;

  Weather weather;
  Span stormy;
  int cut_node = 0;
  bool loses_data = false;

  Time end;
  Time last_chance;  // the run goes on until then if a lagging exchange has kept the report back
};

}  // namespace hangtrace::simulation
