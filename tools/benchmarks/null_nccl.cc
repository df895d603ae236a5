// An NCCL that does nothing, so that the host benchmarks time the library alone.
#include <nccl.h>

struct ncclComm {
  int size;
  int rank;
};

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId /*commId*/, int rank) {
  *comm = new ncclComm{nranks, rank};
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  *count = comm->size;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  *rank = comm->rank;
  return ncclSuccess;
}

ncclResult_t ncclCommCuDevice(ncclComm_t /*comm*/, int* device) {
  *device = 0;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* /*sendbuff*/, void* /*recvbuff*/, size_t /*count*/,
                           ncclDataType_t /*datatype*/, ncclRedOp_t /*op*/, ncclComm_t /*comm*/,
                           cudaStream_t /*stream*/) {
  return ncclSuccess;
}

[[gnu::alias("ncclAllReduce")]] decltype(ncclAllReduce) pncclAllReduce;
