// Driver calls about streams and events.
#include <algorithm>

#include "tests/sim/cuda/capture.h"
#include "tests/sim/cuda/entry.h"

namespace hangtrace::sim::cuda {
namespace {

struct Event {
  ContextPtr context;
  Position position;
};

Handles<CUevent, Event>& events() { return immortal<Handles<CUevent, Event>>(); }

StreamPtr observable_stream(CUstream handle) {
  StreamPtr stream = resolve(handle);
  forbid_capturing(*stream);
  forbid_tie_to_capture(stream);
  forbid_unsafe_call();
  return stream;
}

Event observable_event(CUevent handle) {
  Event event = *events().find(handle);
  event.context->require_usable();
  forbid_captured(event.position);
  forbid_unsafe_call();
  return event;
}

}  // namespace

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return enter(__func__, [&] {
    const Blocking blocking = (flags & CU_STREAM_NON_BLOCKING) != 0 ? Blocking::kNo : Blocking::kYes;
    output(stream) = streams().add(create_stream(current_context(), blocking));
  });
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  return enter(__func__, [&] { destroy_stream(*streams().take(stream)); });
}

CUresult cuStreamQuery(CUstream stream) {
  return enter(__func__, [&] {
    const bool idle = std::ranges::all_of(outstanding(observable_stream(stream)), passed);
    return idle ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return enter(__func__, [&](Lock& lock) {
    const StreamPtr stream = observable_stream(handle);
    for (const Point& point : outstanding(stream)) wait_for(lock, point);
    stream->context->require_usable();
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return enter(__func__, [&](Lock& lock) {
    const Position position = events().find(event)->position;
    submit(lock, resolve(stream), {}, position);
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return enter(__func__, [&](Lock& lock) {
    require(function != nullptr);
    submit(lock, resolve(stream), {[function, data] { function(data); }});
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return enter(__func__, [&] {
    output(event) = events().add(std::make_shared<Event>(Event{.context = current_context()}));
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return enter(__func__, [&] { events().take(event); });
}

CUresult cuEventRecord(CUevent event_handle, CUstream stream_handle) {
  return enter(__func__, [&](Lock& lock) {
    const StreamPtr stream = resolve_in_current_context(stream_handle);
    const auto event = events().find(event_handle);
    require(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    event->position = submit(lock, stream, {});
  });
}

CUresult cuEventQuery(CUevent event) {
  return enter(__func__, [&] {
    return passed(observable_event(event).position.point) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return enter(__func__, [&](Lock& lock) {
    const Event event = observable_event(handle);
    wait_for(lock, event.position.point);
    event.context->require_usable();
  });
}

}  // extern "C"

}  // namespace hangtrace::sim::cuda
