// Step five: weigh the dumps that were saved for a report against what has happened since.
#pragma once

#include "dump/analysis/report.h"

namespace hangtrace {

// The earliest cause wins: while the waits of a report last, its dumps speak, whatever the framework or the
// scheduler has done to the job since. `then` is judged from those dumps, and `now` from the latest
// snapshots.
Report reconcile(Report then, Report now);

}  // namespace hangtrace
