// What a rank's threads were doing.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace {

// The one or two threads that best say where the rank is. Empty if no stacks were saved.
std::vector<const Thread*> telling_threads(const RankInfo& rank);

// Its name without the number that tells the threads of a pool apart. Not yet printable.
std::string_view pool_name(const Thread& thread);

// "blocked in read(), at loader.py:88 in load_batch", "computing" or "inside cudaFree".
std::string thread_text(const Detail& detail, const Thread& thread);

struct Whereabouts {
  std::string text;
  std::vector<GlobalRank> ranks;
};

// Where each of `ranks` is, with equal answers merged; the most common first.
std::vector<Whereabouts> whereabouts(const Report& report, const std::vector<GlobalRank>& ranks);

// Every saved thread of every rank in full. Identical stacks print once, with their ranks.
std::string stacks_text(const Report& report);

}  // namespace hangtrace
