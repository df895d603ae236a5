// Step two: who arrived late. All ranks leave a meeting together, so the one that took least came last.
#pragma once

#include "tools/inspector/verbs/stragglers/record.h"
#include "tools/inspector/verbs/stragglers/timings.h"

namespace hangtrace::inspector::stragglers {

struct Lateness {
  std::vector<Record> ranks;  // as Report::ranks
  uint64_t meetings = 0;
  uint64_t compared = 0;
  uint64_t with_a_late_rank = 0;
};

// Less than `threshold` is never late. It sorts the samples.
Lateness find_lateness(Timings& timings, size_t ranks, Seconds threshold);

}  // namespace hangtrace::inspector::stragglers
