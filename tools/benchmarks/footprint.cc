// Measures the library's memory with marks on. The GPU is real and NCCL does nothing, so whatever the process
// gains is the library's, or the driver's on its behalf.
#include <dlfcn.h>

#include "tools/benchmarks/measure.h"
#include "tools/benchmarks/null_nccl.h"
#include "tools/benchmarks/on_gpu.h"

namespace hangtrace::bench {
namespace {

// Of the whole GPU, so no other process may allocate meanwhile.
double used_gpu_mib() {
  size_t free = 0;
  size_t total = 0;
  check(cuMemGetInfo(&free, &total));
  return static_cast<double>(total - free) / (1 << 20);
}

void run(uint64_t operations, uint64_t communicators) {
  CUstream stream = start_cuda();
  // Any job has loaded and launched kernels, and the driver's memory for that is not the library's.
  Kernels(stream).ordinary();
  check(cuStreamSynchronize(stream));
  // The real NCCL starts NVML in every rank.
  if (void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW))
    check(reinterpret_cast<int (*)()>(dlsym(nvml, "nvmlInit_v2"))());
  const double host_before = resident_mib();
  const double gpu_before = used_gpu_mib();
  const auto report_gain = [&](std::string_view name) {
    report(name, {resident_mib() - host_before, used_gpu_mib() - gpu_before});
  };

  ncclComm_t world = new_communicator();
  for (uint64_t made = 1; made <= communicators; ++made) {
    ncclComm_t comm = new_communicator();
    for (uint64_t i = 0; i < operations / communicators; ++i)
      check(ncclAllReduce(nullptr, nullptr, 2, ncclFloat32, ncclSum, comm, stream));
    check(cuStreamSynchronize(stream));
    check(ncclCommDestroy(comm));
    if (made == (communicators + 9) / 10) report_gain("early_mib");
  }
  report_gain("late_mib");
  check(ncclCommDestroy(world));
}

}  // namespace
}  // namespace hangtrace::bench

int main(int argc, char** argv) {
  return hangtrace::bench::run_with_numbers(
      argc, argv, {"OPERATIONS", "COMMUNICATORS"}, [](const std::vector<double>& counts) {
        hangtrace::bench::run(static_cast<uint64_t>(counts[0]), static_cast<uint64_t>(counts[1]));
      });
}
