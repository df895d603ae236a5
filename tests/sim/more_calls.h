// Calls that only RCCL or a later NCCL has. They are weak, so that a job still loads without them.
#pragma once

#include <nccl.h>

// NOLINTBEGIN(readability-redundant-declaration): a later header has some of them.
extern "C" {
[[gnu::weak]] ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags);
[[gnu::weak]] ncclResult_t ncclCommResume(ncclComm_t comm);
[[gnu::weak]] ncclResult_t ncclDevCommCreate(ncclComm_t comm, const void* requirements, void* created);

[[gnu::weak]] ncclResult_t ncclAllToAll(const void* input, void* output, size_t count, ncclDataType_t type,
                                        ncclComm_t comm, cudaStream_t stream);
[[gnu::weak]] ncclResult_t ncclAllToAllv(const void* input, const size_t* sent, const size_t* sent_from,
                                         void* output, const size_t* received, const size_t* received_at,
                                         ncclDataType_t type, ncclComm_t comm, cudaStream_t stream);
[[gnu::weak]] ncclResult_t ncclAllReduceWithBias(const void* input, void* output, size_t count,
                                                 ncclDataType_t type, ncclRedOp_t reduction, ncclComm_t comm,
                                                 cudaStream_t stream, const void* bias);
}
// NOLINTEND(readability-redundant-declaration)
