// The mark kernels, as work for a stream.
#pragma once

#include "tests/sim/cuda/stream.h"

namespace hangtrace::sim::cuda {

// It copies the argument.
Work kernel_work(CUfunction handle, const void* argument, unsigned threads);

}  // namespace hangtrace::sim::cuda
