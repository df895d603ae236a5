// What sets some ranks apart from the others, for a hang that no rank is to blame for.
#pragma once

#include <string>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace {

struct Difference {
  std::string what;
  std::vector<std::pair<std::string, std::vector<GlobalRank>>> values;  // the rarest first
};

// NCCL's version, the driver's, and NCCL_* settings among the ranks whose detail is loaded.
std::vector<Difference> find_differences(const Report& report);

bool has_ever_finished(const RankOperation& at);

}  // namespace hangtrace
