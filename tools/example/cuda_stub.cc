// The driver calls that train.cc makes, for the linker only. The header gives them their versioned names.
#include <cuda.h>

constexpr CUresult kStub = CUDA_ERROR_STUB_LIBRARY;

CUresult cuCtxSetCurrent(CUcontext) { return kStub; }
CUresult cuDeviceGet(CUdevice*, int) { return kStub; }
CUresult cuDeviceGetCount(int*) { return kStub; }
CUresult cuDevicePrimaryCtxRetain(CUcontext*, CUdevice) { return kStub; }
CUresult cuInit(unsigned) { return kStub; }
CUresult cuMemAlloc(CUdeviceptr*, size_t) { return kStub; }
CUresult cuMemFree(CUdeviceptr) { return kStub; }
CUresult cuMemcpyHtoD(CUdeviceptr, const void*, size_t) { return kStub; }
CUresult cuStreamCreate(CUstream*, unsigned) { return kStub; }
CUresult cuStreamDestroy(CUstream) { return kStub; }
CUresult cuStreamSynchronize(CUstream) { return kStub; }
