// The simulated driver's streams, contexts, kernels and controls.
#include <bit>

#include "device/marks.h"
#include "tests/sim/checks/fixture.h"

namespace hangtrace::sim {
namespace {

class Cuda : public Simulation {
 protected:
  static CUfunction load_mark_kernel() {
    CUmodule loaded = nullptr;
    CUfunction function = nullptr;
    EXPECT_OK(cuModuleLoadData(&loaded, "image"));
    EXPECT_OK(cuModuleGetFunction(&function, loaded, device::kMarkKernel));
    return function;
  }

  static CUresult launch(CUfunction function, CUstream stream, device::Mark mark) {
    const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, stream};
    void* argument = &mark;
    return cuLaunchKernelEx(&config, function, &argument, nullptr);
  }
};

TEST_F(Cuda, AStalledStreamHoldsOnlyThoseThatWaitForIt) {
  CUstream stalled = new_stream();
  CUstream waiting = new_stream();
  CUstream independent = new_stream();
  stall(stalled);
  CUevent event = record(stalled);
  EXPECT_OK(cuStreamWaitEvent(waiting, event, 0));
  EXPECT_OK(cuEventSynchronize(record(independent)));
  EXPECT_TRUE(is_stuck(waiting));
  EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
  open_gate();
  EXPECT_OK(cuStreamSynchronize(waiting));
  EXPECT_OK(cuEventQuery(event));
}

TEST_F(Cuda, TheLegacyStreamHoldsBlockingStreamsOnly) {
  CUstream blocking = new_stream(CU_STREAM_DEFAULT);
  stall(nullptr);
  record(blocking);
  record(CU_STREAM_PER_THREAD);
  EXPECT_OK(cuEventSynchronize(record(new_stream())));
  EXPECT_TRUE(is_stuck(blocking));
  EXPECT_TRUE(is_stuck(CU_STREAM_PER_THREAD));
}

TEST_F(Cuda, AFullQueueBlocksTheCaller) {
  CUstream stream = new_stream();
  stall(stream);
  for (int task = 1; task < 1024; ++task) EXPECT_OK(cuLaunchHostFunc(stream, do_nothing, nullptr));
  auto one_more = on_another_thread([&] { return cuLaunchHostFunc(stream, do_nothing, nullptr); });
  EXPECT_TRUE(is_stuck(one_more));
  open_gate();
  EXPECT_OK(one_more.get());
}

TEST_F(Cuda, FreeingAndLoadingWaitForRunningWork) {
  CUdeviceptr memory = 0;
  EXPECT_OK(cuMemAlloc(&memory, 8));
  stall(new_stream());
  auto freeing = on_another_thread([&] { return cuMemFree(memory); });
  auto loading = on_another_thread(load_mark_kernel);
  EXPECT_TRUE(is_stuck(freeing));
  EXPECT_TRUE(is_stuck(loading));
  open_gate();
  EXPECT_OK(freeing.get());
}

TEST_F(Cuda, AMarkLandsInTheRingAndInThePinnedCopy) {
  struct {
    live::RingEntry copy;
    uint64_t progress;
  } pinned{};
  CUdeviceptr ring = 0;
  EXPECT_OK(cuMemAlloc(&ring, sizeof(live::RingEntry)));
  EXPECT_OK(cuMemHostRegister(&pinned, sizeof pinned, 0));
  EXPECT_OK(launch(load_mark_kernel(), nullptr,
                   {std::bit_cast<live::RingEntry*>(ring), &pinned.copy, &pinned.progress, 7, 13}));
  live::RingEntry entry{};
  EXPECT_OK(cuMemcpyDtoH(&entry, ring, sizeof entry));
  EXPECT_EQ(entry.sequence, 7U);
  EXPECT_EQ(pinned.copy.sequence, 7U);
  EXPECT_EQ(pinned.progress, 13U);
}

TEST_F(Cuda, AMarkInUnpinnedMemoryFaultsTheDevice) {
  live::RingEntry entry{};
  uint64_t progress = 0;
  EXPECT_OK(launch(load_mark_kernel(), nullptr, {&entry, &entry, &progress, 7, 13}));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(progress, 0U);
}

TEST_F(Cuda, ALaunchNeedsItsOwnContext) {
  CUfunction function = load_mark_kernel();
  CUstream stream = new_stream();
  use_device(1);
  EXPECT_EQ(launch(function, stream, {}), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_OK(cuCtxSetCurrent(nullptr));
  EXPECT_EQ(launch(function, stream, {}), CUDA_ERROR_INVALID_CONTEXT);
}

TEST_F(Cuda, AFaultLastsUntilAResetMakesANewContext) {
  unsigned long long before = 0;
  unsigned long long after = 0;
  EXPECT_OK(cuCtxGetId(nullptr, &before));
  CUstream stream = new_stream();
  CUevent event = record(stream);
  sim_fault_device(0);
  EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(cuLaunchHostFunc(stream, do_nothing, nullptr), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_OK(cuDevicePrimaryCtxReset(0));
  EXPECT_OK(cuCtxGetId(use_device(0), &after));
  EXPECT_NE(before, after);
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(cuStreamQuery(stream), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

TEST_F(Cuda, OnlyTheChosenCallFails) {
  set("SIM_FAIL", ("cuInit,cuMemAlloc:" + std::to_string(sim_driver_calls("cuMemAlloc") + 2)).c_str());
  CUdeviceptr memory = 0;
  EXPECT_EQ(cuInit(0), CUDA_ERROR_UNKNOWN);
  EXPECT_OK(cuMemAlloc(&memory, 8));
  EXPECT_EQ(cuMemAlloc(&memory, 8), CUDA_ERROR_UNKNOWN);
  EXPECT_OK(cuMemAlloc(&memory, 8));
}

TEST_F(Cuda, OnlyTheChosenCallerFails) {
  set("SIM_FAIL", "cuInit");
  set("SIM_CALLER", "another library");
  EXPECT_OK(cuInit(0));
  set("SIM_CALLER", "sim_tests");
  EXPECT_EQ(cuInit(0), CUDA_ERROR_UNKNOWN);
}

}  // namespace
}  // namespace hangtrace::sim
