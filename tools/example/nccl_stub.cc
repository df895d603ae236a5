// The NCCL calls that train.cc makes, for the linker only.
#include <nccl.h>

constexpr ncclResult_t kStub = ncclSystemError;

ncclResult_t ncclAllReduce(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t,
                           cudaStream_t) {
  return kStub;
}
ncclResult_t ncclCommDestroy(ncclComm_t) { return kStub; }
ncclResult_t ncclCommInitRank(ncclComm_t*, int, ncclUniqueId, int) { return kStub; }
ncclResult_t ncclGetUniqueId(ncclUniqueId*) { return kStub; }
