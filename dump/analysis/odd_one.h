// Which of several culprits a report leads with.
#pragma once

#include "dump/analysis/report.h"

namespace hangtrace {

// The exception that a rank is handling, or was when it made its last calls. Null if there is none.
const Exception* exception_of(const Report& report, const RankInfo& rank);

// A culprit that has raised an exception which some other rank has not, or null.
const RankInfo* first_to_raise(const Report& report);

// That one, or else the only rank of a deadlock that waits at other lines than all other ranks do, or null.
const RankInfo* odd_one_out(const Report& report);

}  // namespace hangtrace
