// Snapshots in, verdicts out. The watchdog and the inspector both call this.
#pragma once

#include <span>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace {

// One report per job, oldest first. A process may have several snapshots. Reads no clock and no file.
std::vector<Report> analyze(std::span<const Snapshot* const> snapshots);

}  // namespace hangtrace
