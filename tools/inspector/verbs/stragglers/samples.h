// Ways to look at a communicator's samples.
#pragma once

#include <algorithm>
#include <vector>

#include "tools/inspector/verbs/stragglers/timings.h"

namespace hangtrace::inspector::stragglers {

// The lower one, of an even number. There must be one.
inline Seconds median(std::vector<Seconds> values) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Visits the samples of each position, by rank, unless they disagree on what was called.
template <class Visit>
void for_each_position(std::deque<Sample>& samples, Visit visit) {
  const auto order = [](const Sample& sample) { return uint64_t{sample.position} << 32 | sample.rank; };
  if (!std::ranges::is_sorted(samples, {}, order)) std::ranges::sort(samples, {}, order);
  std::vector<Sample> together;
  for (auto next = samples.begin(); next != samples.end(); together.clear()) {
    for (const uint32_t position = next->position; next != samples.end() && next->position == position;
         ++next)
      together.push_back(*next);
    if (std::ranges::all_of(together, [&](const Sample& sample) { return sample.kind == together[0].kind; }))
      visit(together);
  }
}

}  // namespace hangtrace::inspector::stragglers
