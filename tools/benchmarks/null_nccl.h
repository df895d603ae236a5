// For programs that link against the NCCL that does nothing.
#pragma once

#include <nccl.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstring>

namespace hangtrace::bench {

// Of one rank, with an id that no other has.
inline ncclComm_t new_communicator() {
  static std::atomic<uint64_t> made{0};
  const uint64_t number[] = {++made, static_cast<uint64_t>(getpid())};
  ncclUniqueId id{};
  std::memcpy(id.internal, number, sizeof number);
  ncclComm_t comm = nullptr;
  ncclCommInitRank(&comm, 1, id, 0);
  return comm;
}

}  // namespace hangtrace::bench
