// The job's threads, with those that are at the same place merged.
#pragma once

#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace::inspector {

struct StackGroup {
  const RankInfo* rank = nullptr;  // whose thread stands for the group
  const Thread* thread = nullptr;
  std::string name;  // of the threads, without any number at its end
  std::vector<GlobalRank> ranks;
  bool blamed = false;   // they are culprits', which are never merged with other ranks'
  bool running = false;  // so their native frames may differ, as each was caught somewhere
};

// Threads that drive the job come first, and of those the culprits', and then the most common.
std::vector<StackGroup> group_stacks(const Report& report);

}  // namespace hangtrace::inspector
