// The kernels, built into a fatbin that the library embeds.
#include "device/marks.h"

namespace {

// From sm_90 a mark is launched before the stream's earlier work has finished and waits for it here, which
// leaves the hardware queue free for other streams.
struct Turn {
  __device__ void admit_next() const {
#if __CUDA_ARCH__ >= 900
    // One thread's signal counts for the whole block.
    __syncwarp();
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
  }

  __device__ void wait() const {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  }

  __device__ uint64_t time() const {
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
  }
};

}  // namespace

extern "C" __global__ void hangtrace_mark(const __grid_constant__ hangtrace::device::Mark mark) {
  const Turn turn;
  turn.admit_next();
  turn.wait();
  hangtrace::device::leave(mark, turn.time());
}

extern "C" __global__ void hangtrace_count(const __grid_constant__ hangtrace::device::Count launch) {
  hangtrace::device::count(launch, threadIdx.x, Turn{});
}
