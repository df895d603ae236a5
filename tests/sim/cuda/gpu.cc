#include "tests/sim/cuda/gpu.h"

#include <span>
#include <utility>

#include "tests/sim/controls.h"
#include "tests/sim/cuda/core.h"
#include "tests/sim/cuda/entry.h"
#include "tests/sim/cuda/stream.h"
#include "tests/sim/environment.h"

namespace hangtrace::sim::cuda {

int current_device() {
  if (context_stack().empty()) context_stack().push_back(&device_at(0));
  return static_cast<int>(context_stack().back() - machine().devices.data());
}

void start_device(int device) {
  listen_for_cores();
  locked([&] {
    machine().initialized = true;
    ensure_context(device);
    if (!std::exchange(device_at(device).held_by_nccl, true)) ++device_at(device).references;
  });
}

StreamPtr find_stream(CUstream handle, int device) {
  StreamPtr stream;
  locked([&] { stream = resolve(handle, ensure_context(device)); });
  return stream && stream->context->device == device ? stream : nullptr;
}

bool is_capturing(const StreamPtr& stream) {
  bool capturing = false;
  locked([&] { capturing = stream->capture != nullptr; });
  return capturing;
}

CUresult launch(const std::vector<StreamPtr>& streams, const Order& order, std::function<void()> kernel) {
  return locked([&](Lock& lock) {
    const StreamPtr& first = streams.front();
    const auto others = std::span(streams).subspan(1);
    for (const StreamPtr& other : others) {
      require(other->capture == first->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    }
    for (const StreamPtr& other : others) submit(lock, first, {}, submit(lock, other, {}));
    const Position end = submit(lock, first, {std::move(kernel), order});
    for (const StreamPtr& other : others) submit(lock, other, {}, end);
  });
}

CUresult drain(const Order& order) {
  return locked([&](Lock& lock) {
    // A copy, because the order moves on while this waits.
    const Point last{order->stream, order->ticket};
    wait_for(lock, last);
    if (!passed(last)) last.stream->context->require_usable();
  });
}

extern "C" void sim_fault_device(int device) {
  locked([&] {
    ensure_context(device)->stop(
        static_cast<CUresult>(number_setting("SIM_FAULT", CUDA_ERROR_ILLEGAL_ADDRESS)));
  });
}

}  // namespace hangtrace::sim::cuda
