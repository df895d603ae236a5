// Tells the few records of a ring that a process's state depends on from the many that are only history.
#pragma once

#include <vector>

#include "dump/live/scan.h"

namespace hangtrace::live {

// It is shown a ring's operations newest first. One that it lets go stays of no account in later scans: the
// newer ones that stand for it leave the ring after it.
class Sieve {
 public:
  // The scan has its channels.
  explicit Sieve(const Scan& scan) : scan_(scan), newer_(scan.channels.size()) {
    for (uint32_t lane = 0; lane < std::min<uint64_t>(scan.view.header().lanes.get(), kLanes); ++lane)
      progress_.push_back(scan.view.progress(lane));
  }

  // Of those that are settled it keeps each channel's last few, its last on each lane with and without a
  // position, and the one that was heard of last.
  bool keeps(const ScannedOperation& operation) {
    const ScannedChannel& channel = scan_.channels[operation.channel];
    if (!is_settled(operation, channel.flow)) return true;
    Newer& newer = newer_[operation.channel];
    const uint64_t position = operation.fields.position;
    const uint32_t kind = 2U * operation.fields.lane + (position != 0 ? 1 : 0);
    const bool is_last = std::ranges::find(newer.kinds, kind) == newer.kinds.end();
    if (is_last) newer.kinds.push_back(kind);
    const bool is_latest = operation.latest() > newer.latest;
    if (is_latest) newer.latest = operation.latest();
    return is_last || is_latest ||
           (channel.flow <= Flow::Recv && position != 0 &&
            position + kRecentCheckpoints > channel.head.position);
  }

 private:
  struct Newer {
    std::vector<uint32_t> kinds;
    uint64_t latest = 0;
  };

  // It has returned, and has finished or will never be seen to.
  [[nodiscard]] bool is_settled(const ScannedOperation& operation, Flow flow) const {
    if (static_cast<Phase>(operation.stamp.phase) != Phase::Returned || operation.stamp.aborted != 0)
      return false;
    const uint16_t lane = operation.fields.lane;
    return on_host(flow) || lane == kNone ||
           (lane < progress_.size() && progress_[lane] >= finished_value(operation.fields.lane_launch));
  }

  const Scan& scan_;
  std::vector<uint64_t> progress_;  // by lane
  std::vector<Newer> newer_;        // by channel
};

}  // namespace hangtrace::live
