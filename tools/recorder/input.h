// Flight Recorder dumps among the inspector's inputs.
#pragma once

#include <memory>
#include <vector>

#include "tools/cli/origin.h"

namespace hangtrace::recorder {

// By its content. False if it cannot be read.
bool is_trace_file(const std::string& path);

// Reads them all, as a dump means little without its peers'. Adds "PATH: why" to `skipped` for each that it
// cannot use.
std::unique_ptr<cli::Origin> read_trace_files(std::vector<std::string> paths,
                                              std::vector<std::string>& skipped);

}  // namespace hangtrace::recorder
