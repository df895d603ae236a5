#include "tests/sim/cuda/machine.h"

#include <list>
#include <mutex>

#include <iterator>

#include "tests/sim/cuda/stream.h"

namespace hangtrace::sim::cuda {

bool Context::maps(CUdeviceptr address, size_t bytes) const {
  const auto next = mapped.upper_bound(address);
  if (next == mapped.begin()) return false;
  const auto& [start, size] = *std::prev(next);
  return address + bytes <= start + size;
}

void Context::stop(CUresult cause) {
  error = cause;
  for (const StreamPtr& stream : streams) {
    stream->work.notify_all();
    stream->progress.notify_all();
  }
}

Device& device_at(int ordinal) {
  require(ordinal >= 0 && ordinal < kDevices, CUDA_ERROR_INVALID_DEVICE);
  return machine().devices.at(ordinal);
}

const ContextPtr& ensure_context(int ordinal) {
  ContextPtr& context = device_at(ordinal).context;
  if (!context) {
    context = std::make_shared<Context>();
    context->device = ordinal;
    context->id = ++machine().contexts_created;
    context->legacy = create_stream(context, Blocking::kYes);
  }
  return context;
}

std::vector<Device*>& context_stack() {
  // Exit handlers call the driver after the main thread's thread_local objects are gone. The stacks stay
  // in a list, so that a leak checker finds nothing.
  thread_local std::vector<Device*>* const stack = [] {
    static std::mutex mutex;
    static auto* const all = new std::list<std::vector<Device*>>;
    const std::lock_guard lock(mutex);
    return &all->emplace_back();
  }();
  return *stack;
}

ContextPtr current_context() {
  require(!context_stack().empty(), CUDA_ERROR_INVALID_CONTEXT);
  ContextPtr context = context_stack().back()->context;
  require(context != nullptr, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  context->require_usable();
  return context;
}

}  // namespace hangtrace::sim::cuda
