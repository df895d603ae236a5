// The evidence that other tools leave, for a job that has none of hangtrace's.
#pragma once

#include "tools/inspector/input/origin.h"

namespace hangtrace::inspector {

// These add "PATH: why" to `skipped` for each file that they do not use.

// Of Flight Recorder's dumps, PyTorch's logs and RAS, the first kind that decides, or else the first that
// there is. Null if there is none.
std::unique_ptr<Origin> read_foreign(Foreign foreign, std::vector<std::string>& skipped);
std::unique_ptr<Origin> read_traces(std::vector<Foreign::Trace> paths, std::vector<std::string>& skipped);

// Why a log is of no use.
std::string nothing_to_go_on(bool is_piped);

}  // namespace hangtrace::inspector
