// The simulated GPUs as the simulated NCCL sees them. These calls are never counted and never made to fail.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace hangtrace::sim::cuda {

constexpr int kDevices = 17;  // one more than get marks

struct Stream;
using StreamPtr = std::shared_ptr<Stream>;

// The moment at which a stream has run its first `ticket` tasks. With no stream it has always passed.
struct Point {
  StreamPtr stream;
  uint64_t ticket = 0;
};

// Tasks that share an order run one at a time, as they were launched, whatever their streams or graphs.
using Order = std::shared_ptr<Point>;

// The device of the calling thread's context. Like the CUDA runtime, it gives a thread with none device 0.
int current_device();

// Creates the device's primary context if there is none, and holds it for the life of the process.
void start_device(int device);

// Null if the handle names no stream of that device. The per-thread stream is the caller's.
StreamPtr find_stream(CUstream handle, int device);
bool is_capturing(const StreamPtr& stream);

// Runs `kernel` on the first stream once all the streams have reached it, and holds them all until it ends.
// Blocks while a queue is full. The streams must be in one capture or in none.
CUresult launch(const std::vector<StreamPtr>& streams, const Order& order, std::function<void()> kernel);

// Blocks until everything launched in the order has run, or its device has faulted.
CUresult drain(const Order& order);

}  // namespace hangtrace::sim::cuda
