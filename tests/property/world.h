// A program that has run on a cluster: all that is true, of which snapshots show a part.
#pragma once

#include <optional>

#include "tests/property/execution.h"
#include "tests/property/fault.h"

namespace hangtrace::model {

struct World {
  Program program;
  Fault fault;
  Execution execution;
  Duration timeout{};
  Duration usual_wait{};  // the longest that ends, which the job is taken to have been through before
  int ranks_per_node = 1;
  size_t entries = 0;  // finished operations that a dump remembers
  // A second thread of the first rank has a receive posted from the second, which is never answered.
  std::optional<std::pair<int, int>> listener;
  uint64_t salt = 0;  // for identities and clocks

  [[nodiscard]] int size() const { return static_cast<int>(program.ranks.size()); }
  [[nodiscard]] int node(int rank) const { return rank / ranks_per_node; }
  [[nodiscard]] uint64_t instance(int rank) const { return combine(salt, rank); }
  [[nodiscard]] bool runs(int rank, Duration time) const {
    return time < std::min(execution.ranks[rank].exited, execution.ranks[rank].halted);
  }
};

// No wait that ends is as long as the timeout, so only a fault justifies an alarm.
inline World make_world(const Outline& outline, bool faulty, Dice& dice) {
  World world{generate(outline, dice)};
  world.execution = execute(world.program);
  Duration longest = longest_wait(world.execution, world.program);
  if (faulty) {
    world.fault = plant(world.program, world.execution, dice);
    world.execution = execute(world.program);
    longest = std::max(longest, longest_wait(world.execution, world.program));
  }
  world.timeout = std::chrono::seconds(dice.one_of({4, 10, 60, 600}));
  const auto usual_wait = world.timeout * dice.one_of({0.01, 0.1, 0.4, 0.7, 0.98});
  stretch(world.execution, usual_wait / longest);
  world.usual_wait = std::chrono::ceil<Duration>(usual_wait);
  world.ranks_per_node = dice.one_of({1, 2, 4, 8, 64});
  world.entries = dice.one_of<size_t>({4, 8192, 8192});
  world.salt = dice.word();
  if (const int peer = outline.outside ? dice.below(world.size()) : world.fault.rank;
      world.fault.kind == FaultKind::StopsCalling && peer != world.fault.rank &&
      world.execution.is_stuck(peer))
    world.listener = {world.fault.rank, peer};
  return world;
}

}  // namespace hangtrace::model
