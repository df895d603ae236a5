// Driver calls about the driver itself, devices and contexts.
#include <algorithm>
#include <string_view>

#include "tests/sim/cuda/capture.h"
#include "tests/sim/cuda/entry.h"
#include "tests/sim/environment.h"

namespace hangtrace::sim::cuda {
namespace {

CUcontext handle_of(Device* device) { return reinterpret_cast<CUcontext>(device); }

Device& device_of(CUcontext handle) {
  for (Device& device : machine().devices) {
    if (handle_of(&device) == handle) return device;
  }
  throw Failure{CUDA_ERROR_INVALID_CONTEXT};
}

const Context& context_of(CUcontext handle) {
  require(handle != nullptr || !context_stack().empty(), CUDA_ERROR_INVALID_CONTEXT);
  const Device& device = handle != nullptr ? device_of(handle) : *context_stack().back();
  require(device.context != nullptr, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return *device.context;
}

void destroy_context(Lock& lock, Device& device) {
  const ContextPtr context = device.context;
  if (!context) return;
  wait_until_idle(lock, *context);
  // After a fault a task may still be running, so its memory has to stay.
  if (context->error == CUDA_SUCCESS) context->allocations.clear();
  context->stop(CUDA_ERROR_CONTEXT_IS_DESTROYED);
  device.context = nullptr;
}

const char* name_of(CUresult result) {
#define SIM_NAME(code) \
  case code:           \
    return #code
  switch (result) {
    SIM_NAME(CUDA_SUCCESS);
    SIM_NAME(CUDA_ERROR_CAPTURED_EVENT);
    SIM_NAME(CUDA_ERROR_CONTEXT_IS_DESTROYED);
    SIM_NAME(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    SIM_NAME(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    SIM_NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
    SIM_NAME(CUDA_ERROR_ILLEGAL_STATE);
    SIM_NAME(CUDA_ERROR_INVALID_CONTEXT);
    SIM_NAME(CUDA_ERROR_INVALID_DEVICE);
    SIM_NAME(CUDA_ERROR_INVALID_HANDLE);
    SIM_NAME(CUDA_ERROR_INVALID_VALUE);
    SIM_NAME(CUDA_ERROR_NOT_FOUND);
    SIM_NAME(CUDA_ERROR_NOT_INITIALIZED);
    SIM_NAME(CUDA_ERROR_NOT_READY);
    SIM_NAME(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    SIM_NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    SIM_NAME(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    SIM_NAME(CUDA_ERROR_STREAM_CAPTURE_MERGE);
    SIM_NAME(CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    SIM_NAME(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    SIM_NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    SIM_NAME(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    SIM_NAME(CUDA_ERROR_UNKNOWN);
    default:
      return nullptr;
  }
#undef SIM_NAME
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned /*flags*/) {
  return enter(__func__, [] { machine().initialized = true; });
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  return enter(__func__, [&] {
    output(name) = name_of(error);
    require(*name != nullptr);
  });
}

CUresult cuDriverGetVersion(int* version) {
  return enter(__func__, [&] { output(version) = number_setting("SIM_DRIVER_VERSION", CUDA_VERSION); });
}

CUresult cuDeviceGetCount(int* count) {
  return enter(__func__, [&] { output(count) = kDevices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return enter(__func__, [&] {
    device_at(ordinal);
    output(device) = ordinal;
  });
}

// Device N is GPU-73696d75-6c61-7465-6420-47505520000N.
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return enter(__func__, [&] {
    device_at(device);
    output(uuid) = {};
    std::ranges::copy(std::string_view("simulated GPU "), uuid->bytes);
    uuid->bytes[sizeof uuid->bytes - 1] = static_cast<char>(device);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return enter(__func__, [&] {
    output(context) = handle_of(&device_at(device));
    ensure_context(device);
    ++device_at(device).references;
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice ordinal) {
  return enter(__func__, [&](Lock& lock) {
    Device& device = device_at(ordinal);
    require(device.references > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--device.references == 0) destroy_context(lock, device);
  });
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return enter(__func__, [&](Lock& lock) { destroy_context(lock, device_at(device)); });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return enter(__func__, [&] {
    output(flags) = 0;
    output(active) = device_at(device).context ? 1 : 0;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return enter(__func__, [&] {
    output(context) = context_stack().empty() ? nullptr : handle_of(context_stack().back());
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return enter(__func__, [&] {
    Device* device = context != nullptr ? &device_of(context) : nullptr;
    if (!context_stack().empty()) context_stack().pop_back();
    if (device != nullptr) context_stack().push_back(device);
  });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return enter(__func__, [&] { context_stack().push_back(&device_of(context)); });
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  return enter(__func__, [&] {
    require(!context_stack().empty(), CUDA_ERROR_INVALID_CONTEXT);
    if (context != nullptr) *context = handle_of(context_stack().back());
    context_stack().pop_back();
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return enter(__func__, [&] { output(device) = context_of(nullptr).device; });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return enter(__func__, [&] { output(id) = context_of(context).id; });
}

CUresult cuCtxSynchronize() {
  return enter(__func__, [](Lock& lock) {
    const ContextPtr context = current_context();
    for (const StreamPtr& stream : context->streams) forbid_capturing(*stream);
    forbid_unsafe_call();
    wait_until_idle(lock, *context);
    context->require_usable();
  });
}

}  // extern "C"

}  // namespace hangtrace::sim::cuda
