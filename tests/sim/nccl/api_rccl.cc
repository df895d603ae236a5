// The calls that RCCL adds. As there, the all-to-alls go through the library's own exports.
#include "tests/sim/more_calls.h"
#include "tests/sim/nccl/operation.h"

namespace hangtrace::sim::nccl {

extern "C" {

ncclResult_t ncclAllToAll(const void* input, void* output, size_t count, ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t stream) {
  return ncclAlltoAll(input, output, count, type, comm, stream);
}

ncclResult_t ncclAllToAllv(const void* input, const size_t* sent, const size_t* sent_from, void* output,
                           const size_t* received, const size_t* received_at, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  int ranks = 0;
  if (const ncclResult_t result = ncclCommCount(comm, &ranks); result != ncclSuccess) return result;
  ncclGroupStart();
  for (int peer = 0; peer < ranks; ++peer) {
    ncclSend(static_cast<const char*>(input) + sent_from[peer] * size_of(type), sent[peer], type, peer, comm,
             stream);
    ncclRecv(static_cast<char*>(output) + received_at[peer] * size_of(type), received[peer], type, peer, comm,
             stream);
  }
  return ncclGroupEnd();
}

// The bias is not added. It has to be the input, which shows that the argument arrives.
ncclResult_t ncclAllReduceWithBias(const void* input, void* output, size_t count, ncclDataType_t type,
                                   ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream,
                                   const void* bias) {
  return bias == input ? ncclAllReduce(input, output, count, type, reduction, comm, stream)
                       : ncclInvalidArgument;
}

}  // extern "C"

}  // namespace hangtrace::sim::nccl
