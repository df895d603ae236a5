// The cores that the CUDA driver wrote for HANGTRACE_GPU_CORE.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "dump/analysis/report.h"

namespace hangtrace::inspector {

// The kernels that the culprits' GPUs were in, from the cores in or beside `paths`. A core that cannot be
// read gets a line on standard error.
std::vector<Kernel> read_gpu_cores(const Report& report, std::span<const std::string> paths);

}  // namespace hangtrace::inspector
