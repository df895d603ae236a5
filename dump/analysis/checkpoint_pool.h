// Checkpoints are most of a snapshot's state, and ranks that agree have the same ones. A reader of many
// snapshots keeps each list once.
#pragma once

#include <unordered_map>

#include "dump/format/snapshot.h"

namespace hangtrace {

bool same_checkpoints(const std::vector<Checkpoint>& one, const std::vector<Checkpoint>& other) noexcept;

// A list is found by its last checkpoint, because a digest stands for all the operations before it.
class CheckpointPool {
 public:
  // Leaves a channel only its last checkpoint, where the pool can give the others back.
  void take_from(Snapshot& snapshot);
  // All of a channel's checkpoints, whether or not they were taken from it.
  [[nodiscard]] const std::vector<Checkpoint>& of(const Channel& channel) const;

 private:
  std::unordered_map<uint64_t, std::vector<Checkpoint>> lists_;
};

}  // namespace hangtrace
