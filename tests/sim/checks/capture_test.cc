// The simulated driver's stream capture.
#include "tests/sim/checks/fixture.h"

namespace hangtrace::sim {
namespace {

constexpr CUstreamCaptureMode kGlobal = CU_STREAM_CAPTURE_MODE_GLOBAL;
constexpr CUstreamCaptureMode kLocal = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
constexpr CUstreamCaptureMode kRelaxed = CU_STREAM_CAPTURE_MODE_RELAXED;

enum class Thread : bool { kSame, kOther };

class Capture : public Simulation {
 protected:
  // Whether a capture survives an event query. The query must fail exactly when it does not.
  static bool survives(CUstreamCaptureMode capture, Thread thread, CUstreamCaptureMode caller) {
    CUstream stream = new_stream();
    CUevent event = record(stream);
    EXPECT_OK(cuStreamSynchronize(stream));
    const auto query = [event, caller] {
      CUstreamCaptureMode mode = caller;
      EXPECT_OK(cuThreadExchangeStreamCaptureMode(&mode));
      const CUresult result = cuEventQuery(event);
      EXPECT_OK(cuThreadExchangeStreamCaptureMode(&mode));
      return result;
    };
    EXPECT_OK(cuStreamBeginCapture(stream, capture));
    const bool answered =
        (thread == Thread::kSame ? query() : on_another_thread(query).get()) == CUDA_SUCCESS;
    CUgraph graph = nullptr;
    EXPECT_EQ(cuStreamEndCapture(stream, &graph),
              answered ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    return answered;
  }
};

TEST_F(Capture, UnsafeCallsBreakItAccordingToBothModes) {
  EXPECT_FALSE(survives(kGlobal, Thread::kSame, kGlobal));
  EXPECT_FALSE(survives(kGlobal, Thread::kOther, kGlobal));
  EXPECT_FALSE(survives(kLocal, Thread::kSame, kLocal));
  EXPECT_TRUE(survives(kGlobal, Thread::kOther, kLocal));
  EXPECT_TRUE(survives(kGlobal, Thread::kSame, kRelaxed));
  EXPECT_TRUE(survives(kLocal, Thread::kOther, kGlobal));
  EXPECT_TRUE(survives(kRelaxed, Thread::kSame, kGlobal));
}

TEST_F(Capture, ForkedWorkRunsOncePerReplayAndNotBefore) {
  CUstream origin = new_stream();
  CUstream side = new_stream();
  int runs = 0;
  const auto run = [](void* counter) { ++*static_cast<int*>(counter); };
  EXPECT_OK(cuStreamBeginCapture(origin, kGlobal));
  EXPECT_OK(cuStreamWaitEvent(side, record(origin), 0));
  EXPECT_OK(cuLaunchHostFunc(side, run, &runs));
  EXPECT_OK(cuStreamWaitEvent(origin, record(side), 0));
  CUgraphExec graph = end_capture(origin);
  EXPECT_OK(cuCtxSynchronize());
  EXPECT_EQ(runs, 0);
  for (int replay = 0; replay < 3; ++replay) EXPECT_OK(cuGraphLaunch(graph, origin));
  EXPECT_OK(cuStreamSynchronize(origin));
  EXPECT_EQ(runs, 3);
}

TEST_F(Capture, WorkAfterTheJoinFailsIt) {
  CUstream origin = new_stream();
  CUstream side = new_stream();
  EXPECT_OK(cuStreamBeginCapture(origin, kGlobal));
  EXPECT_OK(cuStreamWaitEvent(side, record(origin), 0));
  EXPECT_OK(cuStreamWaitEvent(origin, record(side), 0));
  EXPECT_OK(cuLaunchHostFunc(side, do_nothing, nullptr));
  CUgraph graph = nullptr;
  EXPECT_EQ(cuStreamEndCapture(origin, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

}  // namespace
}  // namespace hangtrace::sim
