// NCCL's header, and the calls of later releases that it may lack.
#pragma once

#include <nccl.h>

extern "C" {
#if NCCL_VERSION_CODE < 22900
ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* id);
ncclResult_t ncclCommGrow(ncclComm_t comm, int ranks, const ncclUniqueId* id, int rank, ncclComm_t* grown,
                          ncclConfig_t* config);
#endif
#ifndef NCCL_COLLCONFIG_INITIALIZER
using ncclCollConfig_t = struct ncclCollConfig;
ncclResult_t ncclAllReduceConfig(const void* input, void* output, size_t count, ncclDataType_t type,
                                 ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream,
                                 const ncclCollConfig_t* config);
#endif
}

// Exports pNAME as a second name of NAME, which no preloaded library replaces.
#define SIM_PROFILING_ALIAS(name) [[gnu::alias(#name)]] decltype(name) p##name
