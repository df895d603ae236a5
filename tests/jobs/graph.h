// A captured CUDA graph. JOB_CAPTURE is the capture mode: "global" if unset, "thread" or "relaxed".
#pragma once

#include <chrono>
#include <functional>
#include <thread>

#include "tests/jobs/kit.h"

namespace hangtrace::jobs {

using Step = std::function<void()>;

inline CUstreamCaptureMode capture_mode() {
  if (option("CAPTURE") == "thread") return CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
  return option("CAPTURE") == "relaxed" ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_GLOBAL;
}

// It must be gone before its communicator is destroyed, or NCCL waits for it.
class Graph {
 public:
  Graph(CUstream stream, const Step& step) : stream_(stream) {
    CUgraph graph = nullptr;
    check(cuStreamBeginCapture(stream, capture_mode()));
    step();
    // Time for another thread's CUDA call to spoil the capture.
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    check(cuStreamEndCapture(stream, &graph));
    check(cuGraphInstantiateWithFlags(&executable_, graph, 0));
    check(cuGraphDestroy(graph));
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { cuGraphExecDestroy(executable_); }

  void replay() const { check(cuGraphLaunch(executable_, stream_)); }

 private:
  CUstream stream_;
  CUgraphExec executable_ = nullptr;
};

inline void order(CUstream first, CUstream second) {
  CUevent event = nullptr;
  check(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  check(cuEventRecord(event, first));
  check(cuStreamWaitEvent(second, event, 0));
  check(cuEventDestroy(event));
}

}  // namespace hangtrace::jobs
