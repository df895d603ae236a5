// Streams: each is a queue of tasks and a thread that runs them in order.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "tests/sim/cuda/machine.h"

namespace hangtrace::sim::cuda {

struct Capture;

// Whether a stream synchronises with the legacy stream.
enum class Blocking : bool { kNo, kYes };

struct Work {
  std::function<void()> run;  // called without the mutex; empty for an event or a wait
  Order order;
};

struct Task {
  std::function<void()> run;
  std::vector<Point> after;
};

struct Stream {
  ContextPtr context;
  Blocking blocking = Blocking::kNo;
  std::thread::id owner;  // set in a per-thread stream
  std::deque<Task> queue;
  uint64_t submitted = 0;
  uint64_t completed = 0;
  bool destroyed = false;
  std::condition_variable work;
  std::condition_variable progress;
  std::shared_ptr<Capture> capture;
};

// What an event remembers: a point, or a node of a capture.
struct Position {
  Point point;
  std::shared_ptr<Capture> capture;
  size_t node = 0;
};

inline Handles<CUstream, Stream>& streams() { return immortal<Handles<CUstream, Stream>>(); }

StreamPtr create_stream(const ContextPtr& context, Blocking blocking);
// Queued tasks still run.
void destroy_stream(Stream& stream);

// The default streams are those of `context`, or of the current context if that is null.
StreamPtr resolve(CUstream handle, ContextPtr context = nullptr);
// Also fails unless the stream belongs to the current context.
StreamPtr resolve_in_current_context(CUstream handle);

// Queues work or, on a capturing stream, captures it.
Position submit(Lock& lock, const StreamPtr& stream, Work work, const Position& after = {});
// Queues work however full the queue is.
Point push(const StreamPtr& stream, Work work, std::vector<Point> after);

// All that must pass before the stream is idle, which includes its ties to the legacy stream.
std::vector<Point> outstanding(const StreamPtr& stream);
bool passed(const Point& point);
// These return early if the context stops.
void wait_for(Lock& lock, const Point& point);
void wait_until_idle(Lock& lock, const Context& context);

}  // namespace hangtrace::sim::cuda
