// Which ranks an export shows in full, and what it says of each.
#pragma once

#include <string>
#include <vector>

#include "tools/inspector/input/findings.h"

namespace hangtrace::inspector {

// Loads the history of at most `limit` ranks and returns them, the culprits first: all of a small job; of a
// large one, those that bear on the verdict and then others spread evenly. It voids earlier reports.
std::vector<RankInfo> load_subjects(Findings& findings, size_t limit);

// Resolves native frames for the report and for the call sites of `operations`. Call it once.
void resolve_symbols(const Report& report, std::vector<RankOperation> operations, bool every_thread);

// Why the wait ends at a rank, as in "has not made the call".
std::string_view cause_text(const Culprit& end);
// "alive", "gone", "no heartbeat" or "exited with status 1".
std::string presence_text(const RankInfo& rank);
// "communicator 3fa2 (512 ranks)".
std::string communicator_text(const RankOperation& at);

}  // namespace hangtrace::inspector
