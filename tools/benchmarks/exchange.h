// The work that raw NCCL is timed on: eight bytes to itself, which launches a real NCCL kernel.
#pragma once

#include <nccl.h>

#include "tools/benchmarks/measure.h"
#include "tools/benchmarks/on_gpu.h"

namespace hangtrace::bench {

// NCCL's pnccl* aliases bypass the preloaded library.
enum class Route : uint8_t { Direct, Traced };

// Both routes use one communicator, since two differ by more than the library costs.
class Exchange {
 public:
  using Work = std::function<void()>;

  static constexpr int kPerGraph = 64;
  static constexpr int kReplays = 8;
  static constexpr Block kBlocking{.lead_in = 16, .runs = 500};
  static constexpr Block kReplayed{.operations_per_run = kReplays * kPerGraph};

  Exchange() {
    const int device = 0;
    check(ncclCommInitAll(&comm_, 1, &device));
    for (int warm = 0; warm < 1000; ++warm) issue(Route::Traced);
    wait();
  }

  [[nodiscard]] CUstream stream() const { return stream_; }
  void wait() const { check(cuStreamSynchronize(stream_)); }

  void issue(Route route, int pairs = 1) const {
    const bool traced = route == Route::Traced;
    check((traced ? ncclGroupStart : pncclGroupStart)());
    for (ptrdiff_t pair = 0; pair < pairs; ++pair) {
      check((traced ? ncclSend : pncclSend)(buffer_ + 8 * pair, 8, ncclChar, 0, comm_, stream_));
      check((traced ? ncclRecv : pncclRecv)(buffer_ + 2048 + 8 * pair, 8, ncclChar, 0, comm_, stream_));
    }
    check((traced ? ncclGroupEnd : pncclGroupEnd)());
  }

  // Does `work` so many times, and waits for the GPU.
  [[nodiscard]] Work waited_for(const Work& work, int times = 1) const {
    return [this, work, times] {
      for (int i = 0; i < times; ++i) work();
      wait();
    };
  }

  // Captures a graph of `work` now, and returns one run of kReplayed.
  [[nodiscard]] Work replayed(const Work& work) const {
    CUgraph graph = nullptr;
    CUgraphExec ready = nullptr;
    check(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int i = 0; i < kPerGraph; ++i) work();
    check(cuStreamEndCapture(stream_, &graph));
    check(cuGraphInstantiate(&ready, graph, 0));
    return waited_for([this, ready] { check(cuGraphLaunch(ready, stream_)); }, kReplays);
  }

 private:
  CUstream stream_ = start_cuda();
  char* buffer_ = zeros_on_gpu<char>(4096, stream_);
  ncclComm_t comm_ = nullptr;
};

}  // namespace hangtrace::bench
