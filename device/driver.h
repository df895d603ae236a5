// The CUDA driver, reached through dlopen so that the library loads on a machine with no GPU.
#pragma once

#include <cuda.h>

#include <string>

// Each row is the name used here and the symbol that CUDA 12 and later export.
#define HANGTRACE_DRIVER_CALLS(X)                             \
  X(error_name, cuGetErrorName)                               \
  X(driver_version, cuDriverGetVersion)                       \
  X(device_get, cuDeviceGet)                                  \
  X(device_uuid, cuDeviceGetUuid_v2)                          \
  X(primary_retain, cuDevicePrimaryCtxRetain)                 \
  X(primary_release, cuDevicePrimaryCtxRelease_v2)            \
  X(primary_state, cuDevicePrimaryCtxGetState)                \
  X(context_current, cuCtxGetCurrent)                         \
  X(context_device, cuCtxGetDevice)                           \
  X(context_id, cuCtxGetId)                                   \
  X(context_push, cuCtxPushCurrent_v2)                        \
  X(context_pop, cuCtxPopCurrent_v2)                          \
  X(module_load, cuModuleLoadData)                            \
  X(module_unload, cuModuleUnload)                            \
  X(module_function, cuModuleGetFunction)                     \
  X(function_attribute, cuFuncGetAttribute)                   \
  X(allocate, cuMemAlloc_v2)                                  \
  X(free, cuMemFree_v2)                                       \
  X(clear, cuMemsetD8Async)                                   \
  X(pin, cuMemHostRegister_v2)                                \
  X(unpin, cuMemHostUnregister)                               \
  X(pinned_address, cuMemHostGetDevicePointer_v2)             \
  X(stream_create, cuStreamCreate)                            \
  X(stream_destroy, cuStreamDestroy_v2)                       \
  X(stream_query, cuStreamQuery)                              \
  X(is_capturing, cuStreamIsCapturing)                        \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode) \
  X(launch, cuLaunchKernelEx)                                 \
  X(event_create, cuEventCreate)                              \
  X(event_record, cuEventRecord)                              \
  X(event_query, cuEventQuery)

// The same for calls whose later versions have taken their names in the header, with their parameters.
#define HANGTRACE_GRAPH_CALLS(X)                                                                        \
  X(capture_info, cuStreamGetCaptureInfo_v2,                                                            \
    (CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**, size_t*))            \
  X(update_dependencies, cuStreamUpdateCaptureDependencies, (CUstream, CUgraphNode*, size_t, unsigned)) \
  X(add_node, cuGraphAddKernelNode_v2,                                                                  \
    (CUgraphNode*, CUgraph, const CUgraphNode*, size_t, const CUDA_KERNEL_NODE_PARAMS*))                \
  X(set_node, cuGraphKernelNodeSetParams_v2, (CUgraphNode, const CUDA_KERNEL_NODE_PARAMS*))             \
  X(add_edges, cuGraphAddDependencies, (CUgraph, const CUgraphNode*, const CUgraphNode*, size_t))       \
  X(remove_edges, cuGraphRemoveDependencies, (CUgraph, const CUgraphNode*, const CUgraphNode*, size_t))

namespace hangtrace::device {

struct Driver {
  // NOLINTNEXTLINE(bugprone-macro-parentheses): the first argument is a declarator.
#define HANGTRACE_MEMBER(name, symbol) decltype(&::symbol) name = nullptr;
  HANGTRACE_DRIVER_CALLS(HANGTRACE_MEMBER)
#undef HANGTRACE_MEMBER
  // NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments make up a declarator.
#define HANGTRACE_MEMBER(name, symbol, parameters) CUresult(*name) parameters = nullptr;
  HANGTRACE_GRAPH_CALLS(HANGTRACE_MEMBER)
#undef HANGTRACE_MEMBER

  // Fills every member, or returns what is lacking.
  std::string load();
  [[nodiscard]] std::string describe(CUresult result) const;
};

}  // namespace hangtrace::device
