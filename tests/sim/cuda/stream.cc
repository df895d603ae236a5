#include "tests/sim/cuda/stream.h"

#include <utility>

#include "tests/sim/background.h"
#include "tests/sim/cuda/capture.h"

namespace hangtrace::sim::cuda {
namespace {

constexpr uint64_t kQueueDepth = 1024;

void serve(const StreamPtr& stream) {
  Lock lock(machine().mutex);
  const auto stopped = [&] { return stream->context->error != CUDA_SUCCESS; };
  for (;;) {
    stream->work.wait(lock, [&] { return !stream->queue.empty() || stream->destroyed || stopped(); });
    if (stream->queue.empty() || stopped()) break;
    const Task task = std::move(stream->queue.front());
    stream->queue.pop_front();
    for (const Point& point : task.after) wait_for(lock, point);
    if (task.run && !stopped()) {
      lock.unlock();
      task.run();
      lock.lock();
    }
    if (stopped()) break;
    ++stream->completed;
    stream->progress.notify_all();
  }
  std::erase(stream->context->streams, stream);
}

StreamPtr per_thread_stream(const ContextPtr& context) {
  for (const StreamPtr& stream : context->streams) {
    if (stream->owner == std::this_thread::get_id()) return stream;
  }
  StreamPtr stream = create_stream(context, Blocking::kYes);
  stream->owner = std::this_thread::get_id();
  return stream;
}

std::vector<Point> legacy_ties(const StreamPtr& stream) {
  std::vector<Point> ties;
  if (stream->blocking == Blocking::kNo) return ties;
  const StreamPtr& legacy = stream->context->legacy;
  for (const StreamPtr& other : stream->context->streams) {
    const bool tied = other->blocking == Blocking::kYes && (stream == legacy) != (other == legacy);
    if (tied && other->completed < other->submitted) ties.push_back({other, other->submitted});
  }
  return ties;
}

}  // namespace

StreamPtr create_stream(const ContextPtr& context, Blocking blocking) {
  auto stream = std::make_shared<Stream>();
  stream->context = context;
  stream->blocking = blocking;
  context->streams.push_back(stream);
  in_background("sim stream", [stream] { serve(stream); });
  return stream;
}

void destroy_stream(Stream& stream) {
  stream.destroyed = true;
  stream.work.notify_all();
}

StreamPtr resolve(CUstream handle, ContextPtr context) {
  if (handle != nullptr && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
    StreamPtr stream = streams().find(handle);
    stream->context->require_usable();
    return stream;
  }
  if (!context) context = current_context();
  context->require_usable();
  return handle == CU_STREAM_PER_THREAD ? per_thread_stream(context) : context->legacy;
}

StreamPtr resolve_in_current_context(CUstream handle) {
  const ContextPtr context = current_context();
  StreamPtr stream = resolve(handle, context);
  require(stream->context == context, CUDA_ERROR_INVALID_HANDLE);
  return stream;
}

Position submit(Lock& lock, const StreamPtr& stream, Work work, const Position& after) {
  if (stream->capture || after.capture) return capture_work(stream, std::move(work), after);
  forbid_tie_to_capture(stream);
  if (stream->submitted >= kQueueDepth) wait_for(lock, {stream, stream->submitted - kQueueDepth + 1});
  stream->context->require_usable();
  return {.point = push(stream, std::move(work), {after.point})};
}

Point push(const StreamPtr& stream, Work work, std::vector<Point> after) {
  Point point{stream, ++stream->submitted};
  for (Point& tie : legacy_ties(stream)) after.push_back(std::move(tie));
  if (work.order) after.push_back(std::exchange(*work.order, point));
  stream->queue.push_back({std::move(work.run), std::move(after)});
  stream->work.notify_one();
  return point;
}

std::vector<Point> outstanding(const StreamPtr& stream) {
  std::vector<Point> points;
  if (stream == stream->context->legacy) points = legacy_ties(stream);
  points.push_back({stream, stream->submitted});
  return points;
}

bool passed(const Point& point) { return !point.stream || point.stream->completed >= point.ticket; }

void wait_for(Lock& lock, const Point& point) {
  while (!passed(point) && point.stream->context->error == CUDA_SUCCESS) point.stream->progress.wait(lock);
}

void wait_until_idle(Lock& lock, const Context& context) {
  std::vector<Point> points;
  points.reserve(context.streams.size());
  for (const StreamPtr& stream : context.streams) points.push_back({stream, stream->submitted});
  for (const Point& point : points) wait_for(lock, point);
}

}  // namespace hangtrace::sim::cuda
