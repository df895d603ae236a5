// Turns one job's Flight Recorder dumps into snapshots, which the analysis judges like any others.
#pragma once

#include "dump/format/codec.h"
#include "tools/inspector/flight_recorder/groups.h"

namespace hangtrace::flight_recorder {

// A snapshot whose call sites are shared with the other ranks' until they are asked for.
struct Converted {
  Snapshot state;
  std::vector<Operation> history;
  std::vector<Shared<Stack>> sites;

  [[nodiscard]] Snapshot snapshot(Want want) const;
};

// One for each trace, ascending by rank. No two traces have the same rank. `salt` tells the job from others
// with the same dumps.
std::vector<Converted> convert(std::vector<RankTrace> traces, uint64_t salt);

}  // namespace hangtrace::flight_recorder
