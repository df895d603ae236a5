// The wait graph, folded until it fits a screen at any size of job.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace::inspector {

struct WaitMap {
  struct Box {
    std::string_view kind;  // "culprit", "suspect", "waiting", "unheard" or "nobody"
    size_t column = 0;      // from the end of the wait
    std::vector<GlobalRank> ranks;
    std::string who;
    std::string what;
    std::vector<std::string> details;
  };

  std::vector<Box> boxes;
  // From a box to one that it waits for. Only those on a shortest way to an end, or round a cycle.
  std::set<std::pair<size_t, size_t>> arrows;
  std::vector<std::string> awaited;  // by Report::waits, whom it waits for; empty if for nobody
};

WaitMap make_wait_map(const Report& report);

}  // namespace hangtrace::inspector
