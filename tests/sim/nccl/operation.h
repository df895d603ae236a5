// Operations, and what they do once a stream reaches them.
#pragma once

#include <vector>

#include "tests/sim/nccl/communicator.h"

namespace hangtrace::sim::nccl {

enum class Kind : uint8_t {
  kAllReduce,
  kReduce,
  kReduceScatter,
  kBroadcast,
  kAllGather,
  kAlltoAll,
  kGather,
  kScatter,
  kSend,
  kRecv,
};

// Zero if there is no such type.
size_t size_of(ncclDataType_t type);

struct Operation {
  Kind kind;
  const void* input;
  void* output;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction = ncclSum;
  int peer = 0;  // or root

  [[nodiscard]] size_t bytes() const { return count * size_of(type); }
  [[nodiscard]] bool collective() const { return kind != Kind::kSend && kind != Kind::kRecv; }
};

// Copies this rank's input to a collective or a send into its message.
void pack(const Communicator& comm, const Operation& operation, Message& message);
// Computes a collective's output from every rank's message. Only the built-in reductions of 32-bit and
// 64-bit signed integers and floats are computed; others leave the output as it is.
void unpack(const Communicator& comm, const Operation& operation, uint64_t round);
void unpack(const Message& message, const Operation& receive);

// One launch. Its collectives run in order, beside its sends and receives, which are in order only per peer
// and direction. Returns when all have finished or the communicator is aborted.
void run_kernel(const Communicator& comm, const std::vector<Operation>& operations);

}  // namespace hangtrace::sim::nccl
