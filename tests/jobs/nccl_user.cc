// A library that links NCCL, for a host that loads several with RTLD_LOCAL.
#include <nccl.h>

// Returns the size of a new communicator of one rank, as the NCCL that made it sees it, or -1.
extern "C" int use_nccl() {
  ncclUniqueId id{};
  ncclComm_t comm = nullptr;
  int size = -1;
  const bool worked = ncclGetUniqueId(&id) == ncclSuccess &&
                      ncclCommInitRank(&comm, 1, id, 0) == ncclSuccess &&
                      ncclCommCount(comm, &size) == ncclSuccess && ncclCommDestroy(comm) == ncclSuccess;
  return worked ? size : -1;
}
