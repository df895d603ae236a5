// A report's waits, grouped by the operation that they are in, and whom each of those needs.
#pragma once

#include <map>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace::inspector {

struct WaitGroup {
  const RankOperation* example = nullptr;
  std::vector<size_t> waits;       // into Report::waits
  std::vector<GlobalRank> needed;  // ascending
  size_t unheard = 0;              // members with no record
  std::optional<size_t> link;      // its place in Report::chain
};

// `ends` are the ranks at which the waits end. One that has died in an operation is still needed by it.
std::vector<WaitGroup> group_waits(const Report& report, const std::map<GlobalRank, Cause>& ends);

}  // namespace hangtrace::inspector
