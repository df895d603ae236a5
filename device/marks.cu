// The kernels, built into a fatbin that the library embeds.
#include "device/marks.h"

namespace {

// Returns the time at which all earlier work on the stream has finished. From sm_90 a mark is launched
// ahead of that moment and waits here, which leaves the hardware queue free for other streams.
__device__ uint64_t arrive(uint64_t counted) {
#if __CUDA_ARCH__ >= 900
  // Always true, and not known to be before the counter has answered.
  if (counted != ~uint64_t{0}) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

}  // namespace

extern "C" __global__ void hangtrace_mark(const __grid_constant__ hangtrace::device::Mark mark) {
  hangtrace::device::leave(mark, arrive(0));
}

extern "C" __global__ void hangtrace_count(const __grid_constant__ hangtrace::device::Count launch) {
  hangtrace::device::count(launch, threadIdx.x, [](uint64_t counted) { return arrive(counted); });
}
