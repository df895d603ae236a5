// Which of one rank's operations goes with which of another's.
#pragma once

#include "tools/inspector/verbs/diff/comparison.h"

namespace hangtrace::inspector::history {

struct Pairing {
  Relation relation = Relation::Unpaired;
  std::optional<size_t> partner;  // an index into the other timeline
  const Sequence* sequence = nullptr;
  bool by_site = false;
};

// One for each entry of each timeline.
Sides<std::vector<Pairing>> pair_up(const Sides<Timeline>& timelines, std::span<const Sequence> sequences);

// Whether both histories still hold the position of the sequence's first disagreement.
bool holds_dispute(const Sides<Timeline>& timelines, const Sequence& sequence);

}  // namespace hangtrace::inspector::history
