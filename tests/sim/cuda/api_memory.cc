// Driver calls about memory. Device memory is host memory, and an address means the same on both sides.
#include <bit>
#include <cstring>
#include <utility>

#include "tests/sim/cuda/capture.h"
#include "tests/sim/cuda/entry.h"

namespace hangtrace::sim::cuda {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kCapacity = size_t{80} << 30;
// New device memory is not zero, so code that forgets to clear it goes wrong here too.
constexpr std::byte kJunk{0xa5};

void* on_host(CUdeviceptr address) { return std::bit_cast<void*>(address); }
CUdeviceptr on_device(const void* address) { return std::bit_cast<CUdeviceptr>(address); }

void fill(Lock& lock, CUdeviceptr address, unsigned char value, size_t bytes, CUstream handle) {
  const StreamPtr stream = resolve_in_current_context(handle);
  require(stream->context->maps(address, bytes));
  submit(lock, stream, {[=] { std::memset(on_host(address), value, bytes); }});
}

void copy_and_wait(Lock& lock, CUdeviceptr device_side, size_t bytes, std::function<void()> copy) {
  const ContextPtr context = current_context();
  require(context->maps(device_side, bytes));
  forbid_unsafe_call();
  wait_for(lock, submit(lock, context->legacy, {std::move(copy)}).point);
  context->require_usable();
}

void unmap_when_idle(Lock& lock, Context& context, CUdeviceptr address) {
  forbid_unsafe_call();
  wait_until_idle(lock, context);
  context.require_usable();
  context.mapped.erase(address);
}

}  // namespace

extern "C" {

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  return enter(__func__, [&] {
    const ContextPtr context = current_context();
    require(bytes > 0);
    forbid_unsafe_call();
    std::vector<std::byte> memory(bytes + kAlignment, kJunk);
    output(address) = (on_device(memory.data()) + kAlignment - 1) / kAlignment * kAlignment;
    context->allocations[*address] = std::move(memory);
    context->mapped[*address] = bytes;
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return enter(__func__, [&](Lock& lock) {
    const ContextPtr context = current_context();
    require(context->allocations.contains(address));
    unmap_when_idle(lock, *context, address);
    context->allocations.erase(address);
  });
}

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return enter(__func__, [&] {
    const ContextPtr context = current_context();
    output(free) = output(total) = kCapacity;
    for (const auto& [address, memory] : context->allocations) *free -= memory.size();
  });
}

CUresult cuMemHostRegister_v2(void* start, size_t bytes, unsigned /*flags*/) {
  return enter(__func__, [&] {
    const ContextPtr context = current_context();
    require(start != nullptr && bytes > 0);
    forbid_unsafe_call();
    const auto next = context->mapped.lower_bound(on_device(start));
    const bool ends_in_time = next == context->mapped.end() || next->first >= on_device(start) + bytes;
    require(ends_in_time && !context->maps(on_device(start), 1), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    context->mapped[on_device(start)] = bytes;
  });
}

CUresult cuMemHostUnregister(void* start) {
  return enter(__func__, [&](Lock& lock) {
    const ContextPtr context = current_context();
    require(context->mapped.contains(on_device(start)), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    unmap_when_idle(lock, *context, on_device(start));
  });
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* pinned, unsigned flags) {
  return enter(__func__, [&] {
    require(flags == 0 && current_context()->maps(on_device(pinned), 1));
    output(address) = on_device(pinned);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
  return enter(__func__, [&](Lock& lock) { fill(lock, address, value, bytes, stream); });
}

CUresult cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t bytes) {
  return enter(__func__, [&](Lock& lock) { fill(lock, address, value, bytes, nullptr); });
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t bytes) {
  return enter(__func__, [&](Lock& lock) {
    copy_and_wait(lock, to, bytes, [=] { std::memcpy(on_host(to), from, bytes); });
  });
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t bytes) {
  return enter(__func__, [&](Lock& lock) {
    copy_and_wait(lock, from, bytes, [=] { std::memcpy(to, on_host(from), bytes); });
  });
}

}  // extern "C"

}  // namespace hangtrace::sim::cuda
