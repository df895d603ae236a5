// The job as the files that PyTorch's torchfrtrace reads.
#pragma once

#include "tools/cli/findings.h"

namespace hangtrace::cli {

// One pickle for each rank, in the folder `out`.
void export_flight_recorder(Findings& findings, const std::string& out);

}  // namespace hangtrace::cli
