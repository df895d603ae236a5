// What two ranks must agree on.
#pragma once

#include <array>

#include "tools/inspector/history/timeline.h"

namespace hangtrace::inspector::history {

// For the left rank and the right one.
template <class T>
using Sides = std::array<T, 2>;

// Where the analysis finds that the ranks' digests differ. The members are as in Mismatch.
struct Dispute {
  uint64_t position = 0;
  uint64_t agreed = 0;
  uint64_t differed = 0;
  Sides<std::optional<Operation>> operations;
  bool reported = false;  // it is the one that the verdict is about
};

// Calls that pair up by position: a communicator's collectives, say, or one rank's sends and the other's
// receives.
struct Sequence {
  uint32_t communicator = 0;
  Flow flow = Flow::Collective;  // the left rank's
  Sides<std::optional<uint32_t>> channels;
  Sides<uint64_t> issued{};
  bool comparable = true;
  bool replayed = false;
  bool unordered = false;  // the branches of a graph take their positions in any order
  std::optional<Dispute> dispute;
};

// Those that either rank has used, in the left rank's order of communicators. With `only`, on that one.
std::vector<Sequence> sequences_between(const Job& job, const Report& report, Sides<uint32_t> ranks,
                                        std::optional<uint32_t> only);

}  // namespace hangtrace::inspector::history
