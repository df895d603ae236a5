// The kernels, built into a fatbin that the library embeds.
#include "device/marks.h"

namespace {

// From sm_90 a mark is launched before the stream's earlier work has finished and waits for it here, which
// leaves the hardware queue free for other streams.
template <unsigned Threads>
struct Turn {
  template <class Step>
  __device__ void each(Step step) const {
    step(threadIdx.x);
    Threads <= 32 ? __syncwarp() : __syncthreads();
  }

  __device__ void admit_next() const {
#if __CUDA_ARCH__ >= 900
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

template <unsigned Size>
__device__ void run(const hangtrace::device::CountOf<Size>& launch) {
  using Scratch = hangtrace::device::Scratch<Size>;
  // Shared memory takes no type that has a constructor.
  __shared__ uint64_t scratch[sizeof(Scratch) / 8];
  hangtrace::device::count(launch, *reinterpret_cast<Scratch*>(scratch), Turn<Size>{});
}

}  // namespace

extern "C" __global__ void hangtrace_mark(const __grid_constant__ hangtrace::device::Mark mark) {
  const Turn<1> turn;
  turn.admit_next();
  turn.wait();
  hangtrace::device::leave(mark, turn.time());
}

extern "C" __global__ void hangtrace_count(
    const __grid_constant__ hangtrace::device::CountOf<hangtrace::device::kCountedFew> launch) {
  run(launch);
}

extern "C" __global__ void hangtrace_count_many(const __grid_constant__ hangtrace::device::Count launch) {
  run(launch);
}
