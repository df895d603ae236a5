// NCCL calls that issue operations and group them.
#include "tests/sim/environment.h"
#include "tests/sim/nccl/group.h"

namespace hangtrace::sim::nccl {
namespace {

ncclResult_t issue(const Operation& operation, ncclComm_t handle, cudaStream_t stream) {
  return grouped(handle, [&] {
    const CommunicatorPtr comm = find_ready(handle);
    require(!comm->revoked, ncclInvalidUsage);
    require(operation.peer >= 0 && operation.peer < comm->ranks);
    require(size_of(operation.type) != 0);
    const int reduction = operation.reduction;
    require((reduction >= 0 && reduction < ncclNumOps) || comm->reductions.contains(reduction));
    if (operation.count > 0 || !operation.collective()) add_operation(comm, operation, stream);
  });
}

// As NCCL makes one, so that it pairs with a peer's explicit calls.
ncclResult_t exchange_in_pairs(const Operation& whole, ncclComm_t handle, cudaStream_t stream) {
  return grouped(handle, [&] {
    const CommunicatorPtr comm = find_ready(handle);
    for (int peer = 0; peer < comm->ranks; ++peer) {
      const size_t at = peer * whole.bytes();
      add_operation(comm,
                    {Kind::kSend, static_cast<const char*>(whole.input) + at, nullptr, whole.count,
                     whole.type, ncclSum, peer},
                    stream);
      add_operation(comm,
                    {Kind::kRecv, nullptr, static_cast<char*>(whole.output) + at, whole.count, whole.type,
                     ncclSum, peer},
                    stream);
    }
  });
}

}  // namespace

extern "C" {

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
  return issue({Kind::kAllReduce, input, output, count, type, reduction}, comm, stream);
}

ncclResult_t ncclReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                        ncclRedOp_t reduction, int root, ncclComm_t comm, cudaStream_t stream) {
  return issue({Kind::kReduce, input, output, count, type, reduction, root}, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
  return issue({Kind::kReduceScatter, input, output, count, type, reduction}, comm, stream);
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return issue({Kind::kBroadcast, input, output, count, type, ncclSum, root}, comm, stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return issue({Kind::kAllGather, input, output, count, type}, comm, stream);
}

ncclResult_t ncclAlltoAll(const void* input, void* output, size_t count, ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t stream) {
  const Operation whole{Kind::kAlltoAll, input, output, count, type};
  return number_setting("SIM_EXPANDS") != 0 ? exchange_in_pairs(whole, comm, stream)
                                            : issue(whole, comm, stream);
}

ncclResult_t ncclGather(const void* input, void* output, size_t count, ncclDataType_t type, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return issue({Kind::kGather, input, output, count, type, ncclSum, root}, comm, stream);
}

ncclResult_t ncclScatter(const void* input, void* output, size_t count, ncclDataType_t type, int root,
                         ncclComm_t comm, cudaStream_t stream) {
  return issue({Kind::kScatter, input, output, count, type, ncclSum, root}, comm, stream);
}

ncclResult_t ncclAllReduceConfig(const void* input, void* output, size_t count, ncclDataType_t type,
                                 ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream,
                                 const ncclCollConfig_t* /*config*/) {
  return issue({Kind::kAllReduce, input, output, count, type, reduction}, comm, stream);
}

ncclResult_t ncclBcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return issue({Kind::kSend, input, nullptr, count, type, ncclSum, peer}, comm, stream);
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return issue({Kind::kRecv, nullptr, output, count, type, ncclSum, peer}, comm, stream);
}

ncclResult_t ncclGroupStart() {
  start_group();
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() { return end_group(Launching::kYes); }

ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* estimate) {
  if (estimate == nullptr) return end_group(Launching::kYes);
  estimate->estimatedTime = 1;
  return end_group(Launching::kNo);
}

SIM_PROFILING_ALIAS(ncclAllReduce);
SIM_PROFILING_ALIAS(ncclReduce);
SIM_PROFILING_ALIAS(ncclReduceScatter);
SIM_PROFILING_ALIAS(ncclBroadcast);
SIM_PROFILING_ALIAS(ncclAllGather);
SIM_PROFILING_ALIAS(ncclAlltoAll);
SIM_PROFILING_ALIAS(ncclGather);
SIM_PROFILING_ALIAS(ncclScatter);
SIM_PROFILING_ALIAS(ncclAllReduceConfig);
SIM_PROFILING_ALIAS(ncclBcast);
SIM_PROFILING_ALIAS(ncclSend);
SIM_PROFILING_ALIAS(ncclRecv);
SIM_PROFILING_ALIAS(ncclGroupStart);
SIM_PROFILING_ALIAS(ncclGroupEnd);
SIM_PROFILING_ALIAS(ncclGroupSimulateEnd);

}  // extern "C"

}  // namespace hangtrace::sim::nccl
