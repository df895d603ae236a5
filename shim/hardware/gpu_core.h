// HANGTRACE_GPU_CORE: has the CUDA driver write a core without memory, which tells what kernel a GPU is in.
#pragma once

#include <string>

#include "dump/settings.h"

namespace hangtrace {

// The driver reads its variables when CUDA starts, so this is for the library's constructor, before the
// process has threads. It leaves alone a user who has set the driver's cores up.
void prepare_gpu_core(const Settings& settings);

// The name that the core will have in the folder of dumps. Empty unless it was prepared.
std::string gpu_core_name();

// Does not wait for the core. The process cannot use its GPUs afterwards.
void take_gpu_core() noexcept;

// For the end of the process.
void remove_gpu_core_pipe() noexcept;

}  // namespace hangtrace
