// Makes a board from a job's newest snapshots.
#pragma once

#include <span>

#include "tools/inspector/verbs/top/board.h"
#include "tools/inspector/verbs/top/rates.h"

namespace hangtrace::inspector::top {

// Fills in the board's rows. `latest` has a snapshot for each of job.ranks, and board.state is set already.
void survey(const Report& job, std::span<const Snapshot* const> latest, Rates& rates, Board& board);

}  // namespace hangtrace::inspector::top
