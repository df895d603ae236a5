// Step five: weigh the dumps that were saved for a report against what has happened since.
#pragma once

#include "dump/analysis/grouping.h"
#include "dump/analysis/report.h"

namespace hangtrace {

// The earliest cause wins: while the waits of a report last, its dumps speak, whatever the framework or the
// scheduler has done to the job since. `then` is judged from those dumps, and `now` from the latest
// snapshots.
Report reconcile(Report then, Report now);

// A heartbeat has no stacks or call sites. This puts in its place the rank's saved dump, of whichever round,
// if the rank has made no call since. The calls of a mismatch are looked for in older dumps too.
void use_saved_dumps(Report& report, std::span<const ProcessSnapshots> processes);

}  // namespace hangtrace
