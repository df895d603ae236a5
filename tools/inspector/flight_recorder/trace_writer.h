// A job's snapshots as Flight Recorder pickles.
#pragma once

#include <functional>

#include "dump/analysis/report.h"

namespace hangtrace::flight_recorder {

// Calls `take` once for each rank.
void write_traces(const Report& report, const std::function<void(GlobalRank, std::string_view)>& take);

}  // namespace hangtrace::flight_recorder
