// NCCL calls that only answer a question.
#include "tests/sim/controls.h"
#include "tests/sim/environment.h"
#include "tests/sim/nccl/communicator.h"

namespace hangtrace::sim::nccl {

extern "C" {

ncclResult_t ncclGetVersion(int* version) {
  return attempt([&] { output(version) = number_setting("SIM_NCCL_VERSION", NCCL_VERSION_CODE); });
}

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess:
      return "no error";
    case ncclUnhandledCudaError:
      return "CUDA error";
    case ncclSystemError:
      return "system error";
    case ncclInternalError:
      return "internal error";
    case ncclInvalidArgument:
      return "invalid argument";
    case ncclInvalidUsage:
      return "invalid usage";
    case ncclRemoteError:
      return "remote error";
    case ncclInProgress:
      return "in progress";
    default:
      return "unknown result";
  }
}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  const char* text = std::getenv("SIM_LAST_ERROR");
  return text != nullptr ? text : "";
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  return attempt([&] {
    const CommunicatorPtr comm = find(handle);
    output(state) = comm->in_progress ? ncclInProgress : comm->error.load();
  });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* ranks) {
  return attempt([&] { output(ranks) = find_ready(comm)->ranks; });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return attempt([&] { output(rank) = find_ready(comm)->rank; });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return attempt([&] { output(device) = find_ready(comm)->device; });
}

void sim_set_async_error(ncclComm* comm, int error) {
  attempt([&] { find(comm)->error = static_cast<ncclResult_t>(error); });
}

SIM_PROFILING_ALIAS(ncclGetVersion);
SIM_PROFILING_ALIAS(ncclGetErrorString);
SIM_PROFILING_ALIAS(ncclGetLastError);
SIM_PROFILING_ALIAS(ncclCommGetAsyncError);
SIM_PROFILING_ALIAS(ncclCommCount);
SIM_PROFILING_ALIAS(ncclCommUserRank);
SIM_PROFILING_ALIAS(ncclCommCuDevice);

}  // extern "C"

}  // namespace hangtrace::sim::nccl
