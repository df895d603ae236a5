// Which of a rank's child processes may be what it waits for, such as the worker of a data loader.
#pragma once

#include <string>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace {

// The few that are most likely stuck. One that waits for work is not.
std::vector<const Thread*> stuck_children(const RankInfo& rank);

// A line for each of those, and one that counts the others. Empty if none is stuck.
std::vector<std::string> children_text(const RankInfo& rank);

}  // namespace hangtrace
