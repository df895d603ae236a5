// Puts several ranks on one time axis without comparing the clocks of different nodes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace::inspector {

// A dump may hold any number. Sums of a few of these do not overflow.
Duration bounded(Duration duration);

// Ranks on one node share a clock. Another node is shifted by the median gap between its calls and earlier
// nodes' calls of the same finished collectives. A node that shares none is placed by its last snapshot.
struct LinedUp {
  std::vector<Duration> pulses;  // by rank, when its snapshot was taken; the axis ends at 0
  std::string method;            // for the reader
};

LinedUp line_up(std::span<const RankInfo> ranks);

}  // namespace hangtrace::inspector
