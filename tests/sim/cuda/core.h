// The driver's user-triggered core, which here is a copy of the file that SIM_GPU_CORE names.
#pragma once

namespace hangtrace::sim::cuda {

// Reads the driver's variables, once, and listens on the pipe if they ask for that.
void listen_for_cores();

}  // namespace hangtrace::sim::cuda
