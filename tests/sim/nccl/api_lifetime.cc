// NCCL calls that end a communicator's work, or tie resources to it.
#include <unistd.h>

#include "tests/sim/environment.h"
#include "tests/sim/more_calls.h"
#include "tests/sim/nccl/group.h"

namespace hangtrace::sim::nccl {
namespace {

void finalize(const Communicator& comm) {
  require(cuda::drain(comm.order) == CUDA_SUCCESS, ncclUnhandledCudaError);
  while (number_setting("SIM_DESTROY_HANGS") != 0) pause();
  if (number_setting("SIM_DESTROY_WAITS") != 0) comm.meet(Topic::kFarewell);
}

// Ends a non-blocking call that is still waiting on the host.
void cancel(Communicator& comm) {
  comm.aborted = true;
  comm.in_progress.wait(true);
}

ncclResult_t meet_all(ncclComm_t handle) {
  return grouped(handle, [&] {
    const CommunicatorPtr comm = find_ready(handle);
    add_job(comm, [comm] { comm->meet(Topic::kWindow); });
  });
}

}  // namespace

extern "C" {

ncclResult_t ncclCommFinalize(ncclComm_t handle) {
  if (handle == nullptr) return ncclSuccess;
  return grouped(handle, [&] {
    const CommunicatorPtr comm = find_ready(handle);
    require(!comm->finalized.exchange(true));
    add_job(comm, [comm] { finalize(*comm); });
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  if (handle == nullptr) return ncclSuccess;
  return grouped([&] {
    const CommunicatorPtr comm = find_ready(handle);
    const auto destroy = [comm] {
      if (!comm->finalized.exchange(true)) finalize(*comm);
      require(cuda::drain(comm->order) == CUDA_SUCCESS, ncclUnhandledCudaError);
      comm->proxy.reset();
      retire(comm);
    };
    add_job(comm, destroy, Waiting::kAlways);
  });
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  if (handle == nullptr) return ncclSuccess;
  return grouped([&] {
    const CommunicatorPtr comm = find(handle);
    while (number_setting("SIM_ABORT_HANGS") != 0) pause();
    for (const auto& sharer : comm->sharers) {
      if (const CommunicatorPtr other = sharer.lock()) cancel(*other);
    }
    cancel(*comm);
    const auto reclaim = [comm] {
      cuda::drain(comm->order);
      comm->proxy.reset();
      retire(comm);
    };
    add_job(comm, reclaim, Waiting::kAlways);
  });
}

ncclResult_t ncclCommRevoke(ncclComm_t handle, int flags) {
  if (handle == nullptr) return ncclSuccess;
  return grouped(handle, [&] {
    const CommunicatorPtr comm = find(handle);
    require(flags == NCCL_REVOKE_DEFAULT && !comm->finalized.exchange(true));
    comm->revoked = true;
    cancel(*comm);
    add_job(comm, [comm] { comm->interrupt_and_resume(); });
  });
}

ncclResult_t ncclCommWindowRegister(ncclComm_t handle, void* buffer, size_t bytes, ncclWindow_t* window,
                                    int /*flags*/) {
  return grouped([&] {
    const CommunicatorPtr comm = find_ready(handle);
    require(buffer != nullptr && bytes > 0);
    output(window) = nullptr;
    add_job(comm, [=] {
      comm->meet(Topic::kWindow);
      *window = static_cast<ncclWindow_t>(buffer);
    });
  });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t handle, ncclWindow_t /*window*/) {
  return attempt([&] { find(handle); });
}

ncclResult_t ncclCommSuspend(ncclComm_t handle, int /*flags*/) { return meet_all(handle); }

ncclResult_t ncclCommResume(ncclComm_t handle) { return meet_all(handle); }

ncclResult_t ncclDevCommCreate(ncclComm_t handle, const void* /*requirements*/, void* /*created*/) {
  return meet_all(handle);
}

// Handles differ from rank to rank, as NCCL's do.
ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* reduction, void* scalar, ncclDataType_t type,
                                      ncclScalarResidence_t /*residence*/, ncclComm_t handle) {
  return attempt([&] {
    const CommunicatorPtr comm = find_ready(handle);
    require(scalar != nullptr && size_of(type) != 0);
    const int number = ncclNumOps + comm->reductions_created++ * comm->ranks + comm->rank;
    output(reduction) = static_cast<ncclRedOp_t>(number);
    comm->reductions.insert(number);
  });
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t reduction, ncclComm_t handle) {
  return attempt([&] { require(find(handle)->reductions.erase(reduction) == 1); });
}

SIM_PROFILING_ALIAS(ncclCommFinalize);
SIM_PROFILING_ALIAS(ncclCommDestroy);
SIM_PROFILING_ALIAS(ncclCommAbort);
SIM_PROFILING_ALIAS(ncclCommRevoke);
SIM_PROFILING_ALIAS(ncclCommWindowRegister);
SIM_PROFILING_ALIAS(ncclCommWindowDeregister);
SIM_PROFILING_ALIAS(ncclRedOpCreatePreMulSum);
SIM_PROFILING_ALIAS(ncclRedOpDestroy);

}  // extern "C"

}  // namespace hangtrace::sim::nccl
