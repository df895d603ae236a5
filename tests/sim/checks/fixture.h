// What the checks of the simulation share.
#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "tests/sim/controls.h"

// The success of both libraries is zero.
#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0)

namespace hangtrace::sim {

// Long enough for work that is not blocked to finish. A slow machine can hide a fault but not invent one.
constexpr std::chrono::milliseconds kAWhile(40);

inline bool is_stuck(CUstream stream) {
  std::this_thread::sleep_for(kAWhile);
  return cuStreamQuery(stream) == CUDA_ERROR_NOT_READY;
}

template <typename T>
bool is_stuck(const std::future<T>& call) {
  return call.wait_for(kAWhile) == std::future_status::timeout;
}

inline void do_nothing(void* /*data*/) {}

// Device 0's context is current, and each test leaves every device as new.
class Simulation : public testing::Test {
 protected:
  void SetUp() override {
    EXPECT_OK(cuInit(0));
    use_device(0);
  }

  void TearDown() override {
    for (const std::string& name : variables_) unsetenv(name.c_str());
    open_gate();
    for (int device = 0; device < 3; ++device) EXPECT_OK(cuDevicePrimaryCtxReset(device));
  }

  void set(const std::string& name, const char* value) {
    setenv(name.c_str(), value, 1);
    variables_.push_back(name);
  }

  static CUcontext use_device(int device) {
    CUcontext context = nullptr;
    EXPECT_OK(cuDevicePrimaryCtxRetain(&context, device));
    EXPECT_OK(cuCtxSetCurrent(context));
    return context;
  }

  static CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
    CUstream stream = nullptr;
    EXPECT_OK(cuStreamCreate(&stream, flags));
    return stream;
  }

  static CUevent record(CUstream stream) {
    CUevent event = nullptr;
    EXPECT_OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    EXPECT_OK(cuEventRecord(event, stream));
    return event;
  }

  static CUgraphExec end_capture(CUstream stream) {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    EXPECT_OK(cuStreamEndCapture(stream, &graph));
    EXPECT_OK(cuGraphInstantiate(&executable, graph, 0));
    EXPECT_OK(cuGraphDestroy(graph));
    return executable;
  }

  // Holds the stream until the gate opens.
  void stall(CUstream stream) {
    const auto wait = [](void* gate) { static_cast<std::atomic<bool>*>(gate)->wait(false); };
    EXPECT_OK(cuLaunchHostFunc(stream, wait, &gate_));
  }

  void open_gate() {
    gate_ = true;
    gate_.notify_all();
  }

  template <typename Call>
  static auto on_another_thread(Call call) {
    return std::async(std::launch::async, [call] {
      use_device(0);
      return call();
    });
  }

 private:
  std::atomic<bool> gate_ = false;
  std::vector<std::string> variables_;
};

}  // namespace hangtrace::sim
